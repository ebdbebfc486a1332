//! The runner's end of the broker's socket.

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
use crate::runner::child::Call;
use crate::sidecar::Sockets;
use crate::sidecar::protocol::{Finish, Open, route};

/// What the broker has answered, which may be a refusal.
type Reply = Result<Bytes, ReadError>;

pub struct BrokerConnection(SendRequest<Full<Bytes>>);

impl BrokerConnection {
    pub async fn open(sockets: &Sockets) -> Result<Self, ReadError> {
        let path = sockets.broker();
        let stream = UnixStream::connect(&path).await.map_err(|error| away(format!("{}: {error}", path.display())))?;
        let (sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(away)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    /// Fails if the connection does.
    pub async fn post(&mut self, route: &str, message: &impl Serialize) -> Result<Reply, ReadError> {
        let body = serde_json::to_vec(message).map_err(away)?;
        let request =
            Request::post(route).header(header::HOST, "broker").header(header::CONTENT_TYPE, "application/json");
        self.0.ready().await.map_err(away)?;
        let response = self.0.send_request(request.body(body.into()).map_err(away)?).await.map_err(away)?;
        let status = response.status();
        let body = response.collect().await.map_err(away)?.to_bytes();
        if status.is_success() {
            return Ok(Ok(body));
        }
        Ok(Err(serde_json::from_slice(&body).unwrap_or_else(|_| away(format!("status {status}")))))
    }
}

/// One render's dealings with the broker, under the identity that the runner has from Argo CD.
///
/// It is opened when it is first needed, so most renders never open it. It is never opened again, because the broker
/// would then know only a part of what the render has read.
pub enum BrokerLink {
    Unused,
    /// The broker could not be reached, and knows nothing of the render.
    Unreachable(ReadError),
    Open {
        connection: BrokerConnection,
        admitted: Bytes,
    },
    /// The render was stopped during a call. The broker takes the closed connection for a blocked render.
    Interrupted,
    /// The broker has gone away, with what it knew of the render.
    Lost(ReadError),
}

impl BrokerLink {
    pub fn was_needed(&self) -> bool {
        !matches!(self, Self::Unused)
    }

    pub async fn call(&mut self, sockets: &Sockets, identity: &Open, call: &Call) -> Reply {
        if !self.was_needed() {
            // This is what remains if the render is stopped before the broker has answered.
            *self = Self::Unreachable(away("it is too slow"));
            *self = Self::open(sockets, identity).await.unwrap_or_else(Self::Unreachable);
        }
        match (call, &*self) {
            (Call::Admit, Self::Open { admitted, .. }) => Ok(admitted.clone()),
            (Call::Admit, _) => Err(self.failure()),
            (Call::Lookup(lookup), _) => self.post(route::LOOKUP, lookup).await,
            (Call::Download(download), _) => self.post(route::DOWNLOAD, download).await,
        }
    }

    /// Tells the broker how the render has ended, and says whether the broker has a record of it.
    pub async fn finish(&mut self, finish: &Finish) -> Result<bool, ReadError> {
        match self {
            Self::Unused | Self::Unreachable(_) => Ok(false),
            Self::Interrupted => Ok(true),
            Self::Open { .. } | Self::Lost(_) => self.post(route::FINISH, finish).await.map(|_| true),
        }
    }

    async fn open(sockets: &Sockets, identity: &Open) -> Result<Self, ReadError> {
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
            Self::Unused | Self::Open { .. } | Self::Interrupted => away("the connection was closed"),
        }
    }
}

pub fn away(cause: impl Display) -> ReadError {
    let fix = "Check that the broker container of the repo server's pod is running, and mounts the same socket folder \
               as the runner. The Application is rendered again when it is back.";
    ReadError::new(Cause::Unreachable, format!("the broker does not answer ({cause})\n{fix}"))
}
