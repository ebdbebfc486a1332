//! This module is the runner's client for the broker's socket.

use std::fmt::Display;
use std::mem;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio::net::UnixStream;

use crate::cluster::{Cause, ReadError};
use crate::runner::child::BrokerCall;
use crate::sidecar::Sockets;
use crate::sidecar::protocol::{FinishRequest, OpenRequest, route};

/// Holds the broker's answer, which may be a refusal.
type Reply = Result<Bytes, ReadError>;

pub struct BrokerConnection(SendRequest<Full<Bytes>>);

impl BrokerConnection {
    pub async fn open(sockets: &Sockets) -> Result<Self, ReadError> {
        let path = sockets.broker();
        let stream =
            UnixStream::connect(&path).await.map_err(|error| no_answer(format!("{}: {error}", path.display())))?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(no_answer)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Sends a message. The outer error means that the connection failed, and the inner one comes from the broker.
    pub async fn post(&mut self, route: &str, message: &impl Serialize) -> Result<Reply, ReadError> {
        let body = serde_json::to_vec(message).map_err(no_answer)?;
        let request =
            Request::post(route).header(header::HOST, "broker").header(header::CONTENT_TYPE, "application/json");
        self.0.ready().await.map_err(no_answer)?;
        let response = self.0.send_request(request.body(body.into()).map_err(no_answer)?).await.map_err(no_answer)?;
        let status = response.status();
        let body = response.collect().await.map_err(no_answer)?.to_bytes();
        if status.is_success() {
            return Ok(Ok(body));
        }
        Ok(Err(serde_json::from_slice(&body).unwrap_or_else(|_| no_answer(format!("status {status}")))))
    }
}

/// Tracks one render's connection to the broker, under the identity that the runner got from Argo CD.
///
/// The connection opens when it is first needed, so most renders never open it. It is never reopened, because the
/// broker would then know only part of what the render has read.
pub enum BrokerLink {
    Unused,
    /// The broker could not be reached, and knows nothing of the render.
    Unreachable(ReadError),
    Open {
        connection: BrokerConnection,
        admitted: Bytes,
    },
    /// The render was stopped during a call. The broker treats the closed connection as a blocked render.
    Interrupted,
    /// The connection broke, and what the broker knew of the render is lost.
    Lost(ReadError),
}

impl BrokerLink {
    pub fn was_needed(&self) -> bool {
        !matches!(self, Self::Unused)
    }

    pub async fn call(&mut self, sockets: &Sockets, identity: &OpenRequest, call: &BrokerCall) -> Reply {
        if !self.was_needed() {
            // This state remains if the render is stopped before the broker has answered.
            *self = Self::Unreachable(no_answer("it is too slow"));
            *self = Self::open(sockets, identity).await.unwrap_or_else(Self::Unreachable);
        }
        match (call, &*self) {
            (BrokerCall::Admit, Self::Open { admitted, .. }) => Ok(admitted.clone()),
            (BrokerCall::Admit, _) => Err(self.failure()),
            (BrokerCall::Lookup(lookup), _) => self.post(route::LOOKUP, lookup).await,
            (BrokerCall::Download(download), _) => self.post(route::DOWNLOAD, download).await,
        }
    }

    /// Tells the broker how the render has ended, and returns whether the broker has a record of it.
    pub async fn finish(&mut self, finish: &FinishRequest) -> Result<bool, ReadError> {
        match self {
            Self::Unused | Self::Unreachable(_) => Ok(false),
            Self::Interrupted => Ok(true),
            Self::Open { .. } | Self::Lost(_) => self.post(route::FINISH, finish).await.map(|_| true),
        }
    }

    async fn open(sockets: &Sockets, identity: &OpenRequest) -> Result<Self, ReadError> {
        let mut connection = BrokerConnection::open(sockets).await?;
        let admitted = connection.post(route::OPEN, identity).await??;
        Ok(Self::Open { connection, admitted })
    }

    async fn post(&mut self, route: &str, message: &impl Serialize) -> Reply {
        let state = mem::replace(self, Self::Interrupted);
        let Self::Open { mut connection, admitted } = state else {
            *self = state;
            return Err(self.failure());
        };
        let reply = connection.post(route, message).await;
        *self = match &reply {
            Ok(_) => Self::Open { connection, admitted },
            Err(error) => Self::Lost(error.clone()),
        };
        reply?
    }

    fn failure(&self) -> ReadError {
        match self {
            Self::Unreachable(error) | Self::Lost(error) => error.clone(),
            Self::Unused | Self::Open { .. } | Self::Interrupted => no_answer("the connection was closed"),
        }
    }
}

pub fn no_answer(cause: impl Display) -> ReadError {
    let fix = "Check that the broker container of the repo server's pod is running, and mounts the same socket folder \
               as the runner. The Application is rendered again when it is back.";
    ReadError::new(Cause::Unreachable, format!("the broker does not answer ({cause})\n{fix}"))
}
