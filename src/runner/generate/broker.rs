//! The client's end of the broker's socket. It blocks, so a render starts no runtime.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::Serialize;

use crate::cluster::{Cause, ReadError};
use crate::sidecar::Sockets;

/// It is never opened again after an error, because the broker would then know only part of what a render has read.
pub struct BrokerConnection(BufReader<UnixStream>);

impl BrokerConnection {
    pub fn open(sockets: &Sockets) -> Result<Self, ReadError> {
        let path = sockets.broker();
        let stream = UnixStream::connect(&path).map_err(|error| away(&format!("{}: {error}", path.display())))?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn try_clone(&self) -> Option<Self> {
        self.0.get_ref().try_clone().ok().map(BufReader::new).map(Self)
    }

    /// Gives the body of the answer.
    pub fn post(&mut self, route: &str, message: &impl Serialize) -> Result<Vec<u8>, ReadError> {
        self.send(route, message)?;
        self.receive()
    }

    pub fn send(&mut self, route: &str, message: &impl Serialize) -> Result<(), ReadError> {
        let body = serde_json::to_string(message).map_err(|error| away(&error))?;
        let head = format!("POST {route} HTTP/1.1\r\nhost: broker\r\ncontent-type: application/json");
        let request = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        self.0.get_mut().write_all(request.as_bytes()).map_err(|error| away(&error))
    }

    /// Waits for the answer to begin, but no longer than `patience`.
    pub fn answers_within(&mut self, patience: Duration) -> Result<bool, ReadError> {
        self.0.get_ref().set_read_timeout(Some(patience)).map_err(|error| away(&error))?;
        let has_begun = self.0.fill_buf().is_ok();
        self.0.get_ref().set_read_timeout(None).map_err(|error| away(&error))?;
        Ok(has_begun)
    }

    pub fn receive(&mut self) -> Result<Vec<u8>, ReadError> {
        match self.read_response().map_err(|error| away(&error))? {
            (200, body) => Ok(body),
            (status, body) => Err(serde_json::from_slice(&body).unwrap_or_else(|_| away(&format!("status {status}")))),
        }
    }

    fn read_response(&mut self) -> io::Result<(u16, Vec<u8>)> {
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if self.0.read_until(b'\n', &mut head)? == 0 {
                return Err(io::Error::other("the connection was closed"));
            }
        }
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut response = httparse::Response::new(&mut headers);
        response.parse(&head).map_err(io::Error::other)?;
        let length = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
        let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
        let (status, length) = response.code.zip(length).ok_or_else(|| io::Error::other("the answer has no length"))?;
        let mut body = vec![0; length];
        self.0.read_exact(&mut body)?;
        Ok((status, body))
    }
}

pub fn away(cause: &dyn std::fmt::Display) -> ReadError {
    let fix = "Check that the broker container of the repo server's pod is running, and mounts the same socket folder \
               as the runner. The Application is rendered again when it is back.";
    ReadError::new(Cause::Unreachable, format!("the broker does not answer ({cause})\n{fix}"))
}
