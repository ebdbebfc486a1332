//! Turns plain Rust functions into template functions. Their parameter types give the signature that the engine
//! checks arguments against, by Go's rules.

use std::fmt::Display;
use std::marker::PhantomData;
use std::mem::take;
use std::slice::IterMut;

use super::Call;
use crate::engine::template::Signature;
use crate::engine::value::{List, Map, Parameter, Str, TooDeep, Value};

/// Makes a family's table from `"name" => function` pairs, or `"name" | "alias" => function`. A function takes up to
/// six [`Argument`]s, after a `&mut Call` if it needs one.
macro_rules! functions {
    ($($($name:literal)|+ => $function:expr),* $(,)?) => {
        &[$($($crate::engine::functions::Function {
            signature: $crate::engine::functions::typed::signature($name, &$function),
            body: |call, arguments| $crate::engine::functions::typed::Native::invoke(&$function, call, arguments),
        },)+)*]
    };
}
pub(super) use functions;

pub struct Function {
    pub signature: Signature,
    pub body: fn(&mut Call, &mut [Value]) -> Result<Value, String>,
}

pub type Result<T, E = FunctionError> = std::result::Result<T, E>;

/// Says why a function failed. The executor adds the function's name and position.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct FunctionError(pub String);

impl From<String> for FunctionError {
    fn from(message: String) -> Self {
        Self(message)
    }
}

impl From<&str> for FunctionError {
    fn from(message: &str) -> Self {
        Self(message.into())
    }
}

impl From<TooDeep> for FunctionError {
    fn from(error: TooDeep) -> Self {
        Self(error.to_string())
    }
}

/// Stands for Go's `int64`, as a parameter or a result. A plain `i64` is Go's `int`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int64(pub i64);

/// As a function's last parameter, this takes any number of further arguments.
pub struct Rest<T>(pub Vec<T>);

impl<T> std::ops::Deref for Rest<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> IntoIterator for Rest<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// A function's parameter may have any type that implements this trait.
pub trait Argument: Sized {
    const PARAMETER: Parameter;

    /// Converts a value that fits [`Self::PARAMETER`].
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! arguments {
    ($($rust:ty: $parameter:ident, $pattern:pat => $result:expr;)*) => {$(
        impl Argument for $rust {
            const PARAMETER: Parameter = Parameter::$parameter;

            #[inline]
            fn from_value(value: Value) -> Option<Self> {
                if let $pattern = value { Some($result) } else { None }
            }
        }
    )*};
}

arguments! {
    bool: Bool, Value::Bool(boolean) => boolean;
    i64: Int, Value::Int(number) => number;
    Int64: Int64, Value::Int64(number) => Int64(number);
    u32: Uint32, Value::Int64(number) => number as u32;
    f64: Float, Value::Float(number) => number;
    Str: String, Value::String(string) => string;
    List: List, Value::List(list) => list;
    Map: Map, Value::Map(map) => map;
}

impl Argument for Value {
    const PARAMETER: Parameter = Parameter::Any;

    #[inline]
    fn from_value(value: Value) -> Option<Self> {
        Some(value)
    }
}

/// Takes one [`Argument`], or the [`Rest`] of them, from the values of a call.
pub trait FromArguments: Sized {
    const EACH: Parameter;
    const VARIADIC: bool;

    fn take(values: &mut IterMut<Value>) -> Option<Self>;
}

impl<T: Argument> FromArguments for T {
    const EACH: Parameter = T::PARAMETER;
    const VARIADIC: bool = false;

    #[inline]
    fn take(values: &mut IterMut<Value>) -> Option<Self> {
        T::from_value(take(values.next()?))
    }
}

impl<T: Argument> FromArguments for Rest<T> {
    const EACH: Parameter = T::PARAMETER;
    const VARIADIC: bool = true;

    fn take(values: &mut IterMut<Value>) -> Option<Self> {
        let mut rest = Vec::with_capacity(values.len());
        for value in values {
            rest.push(T::from_value(take(value))?);
        }
        Some(Self(rest))
    }
}

/// A function may return any type that implements this trait.
pub trait ReturnValue {
    fn into_result(self) -> Result<Value, String>;
}

macro_rules! return_values {
    ($($rust:ty),*) => {$(
        impl ReturnValue for $rust {
            #[inline]
            fn into_result(self) -> Result<Value, String> {
                Ok(self.into())
            }
        }
    )*};
}

return_values!(Value, bool, f64, Str, &str, String, Vec<u8>, List, Vec<Value>, Map, Int64);

impl From<Int64> for Value {
    fn from(number: Int64) -> Self {
        Self::Int64(number.0)
    }
}

impl ReturnValue for i64 {
    fn into_result(self) -> Result<Value, String> {
        Ok(Value::Int(self))
    }
}

impl<T: ReturnValue> ReturnValue for Option<T> {
    fn into_result(self) -> Result<Value, String> {
        self.map_or(Ok(Value::Nil), T::into_result)
    }
}

impl<T: ReturnValue, E: Display> ReturnValue for Result<T, E> {
    #[inline]
    fn into_result(self) -> Result<Value, String> {
        self.map_err(|error| error.to_string())?.into_result()
    }
}

/// Lets templates call a Rust function. `Marker` only tells the implementations apart.
pub trait Native<Marker> {
    const PARAMETERS: &'static [Parameter];
    const VARIADIC: bool;

    fn invoke(&self, call: &mut Call, arguments: &mut [Value]) -> Result<Value, String>;
}

pub struct Plain<Parameters>(PhantomData<Parameters>);
pub struct WithCall<Parameters>(PhantomData<Parameters>);

pub const fn signature<Marker, F: Native<Marker>>(name: &'static str, _function: &F) -> Signature {
    Signature { name, parameters: F::PARAMETERS, variadic: F::VARIADIC }
}

fn next<T: FromArguments>(values: &mut IterMut<Value>) -> Result<T, String> {
    T::take(values).ok_or_else(|| format!("wrong type for value; expected {}", T::EACH.type_name()))
}

macro_rules! native {
    ($($argument:ident)*) => {
        impl<F, R: ReturnValue, $($argument: FromArguments),*> Native<Plain<($($argument,)*)>> for F
        where
            F: Fn($($argument),*) -> R,
        {
            const PARAMETERS: &'static [Parameter] = &[$($argument::EACH),*];
            const VARIADIC: bool = false $(|| $argument::VARIADIC)*;

            fn invoke(&self, _call: &mut Call, arguments: &mut [Value]) -> Result<Value, String> {
                let _values = &mut arguments.iter_mut();
                self($(next::<$argument>(_values)?),*).into_result()
            }
        }

        impl<F, R: ReturnValue, $($argument: FromArguments),*> Native<WithCall<($($argument,)*)>> for F
        where
            F: Fn(&mut Call, $($argument),*) -> R,
        {
            const PARAMETERS: &'static [Parameter] = &[$($argument::EACH),*];
            const VARIADIC: bool = false $(|| $argument::VARIADIC)*;

            fn invoke(&self, call: &mut Call, arguments: &mut [Value]) -> Result<Value, String> {
                let _values = &mut arguments.iter_mut();
                self(call, $(next::<$argument>(_values)?),*).into_result()
            }
        }
    };
}

native!();
native!(A);
native!(A B);
native!(A B C);
native!(A B C D);
native!(A B C D E);
native!(A B C D E G);
