//! This module sends requests with our own credentials, which come from a kubeconfig or from the pod.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use kube::client::{AuthError, Body, ConfigExt};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower::{BoxError, ServiceBuilder};

use super::connection::{Connection, Connector, WatchPool};
use super::exchange::{ResponseBody, describe};
use super::mutex::lock;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// An exec provider that hangs cannot be stopped, and each try would leave one more thread and process behind.
const LOGINS_AT_ONCE: usize = 4;
const UNFINISHED: &str = "the credentials' exec provider did not finish";

type Login = Shared<BoxFuture<'static, Result<kube::Client, String>>>;

/// Logs in at first use, and again after the server has rejected the credentials.
pub struct OwnCredentials {
    config: kube::Config,
    login: Mutex<Option<Login>>,
    running_logins: Arc<Semaphore>,
}

impl OwnCredentials {
    pub fn new(config: kube::Config) -> Self {
        Self { config, login: Mutex::default(), running_logins: Arc::new(Semaphore::new(LOGINS_AT_ONCE)) }
    }

    /// Sends a request whose URI is a path. An error's text holds no credentials.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, String> {
        let start = || log_in(self.config.clone(), Arc::clone(&self.running_logins).try_acquire_owned().ok());
        let login = lock(&self.login).get_or_insert_with(|| start().boxed().shared()).clone();
        let (result, rejected) = match login.clone().await {
            Err(reason) => (Err(reason), true),
            Ok(client) => {
                let result = client.send(request).await;
                let rejected = match &result {
                    Ok(response) => response.status() == StatusCode::UNAUTHORIZED,
                    Err(error) => auth_error(error).is_some(),
                };
                (result.map_err(|error| describe_safely(&error)), rejected)
            }
        };
        if rejected {
            lock(&self.login).take_if(|current| current.ptr_eq(&login));
        }
        result
    }
}

/// Runs on a thread of its own, since an exec provider blocks, and may do so for ever.
async fn log_in(config: kube::Config, permit: Option<OwnedSemaphorePermit>) -> Result<kube::Client, String> {
    let permit = permit.ok_or(UNFINISHED)?;
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let work = move || {
        let _context = runtime.enter();
        let client = client(&config).map_err(|error| describe_safely(&*error));
        drop(permit);
        sender.send(client).ok();
    };
    std::thread::Builder::new().name("login".into()).spawn(work).map_err(|error| error.to_string())?;
    match tokio::time::timeout(LOGIN_TIMEOUT, receiver).await {
        Ok(Ok(result)) => result,
        _ => Err(UNFINISHED.into()),
    }
}

fn client(config: &kube::Config) -> Result<kube::Client, BoxError> {
    let authorization = config.auth_layer()?;
    let pool = Arc::new(WatchPool::new(Connector::identified(config)?));
    let first = pool.reserve();
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authorization)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request: Request<Body>| {
            // With a watch for each of many namespaces, one connection would have no stream left for other requests.
            let is_watch = request.uri().query().is_some_and(|query| query.split('&').any(|it| it == "watch=true"));
            send_reserved(if is_watch { pool.reserve() } else { Arc::clone(&first) }, request).boxed()
        });
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// Sends a request, and keeps the reservation on the connection until the response's body is dropped.
async fn send_reserved(
    reservation: Arc<Connection>,
    request: Request<Body>,
) -> Result<Response<ResponseBody>, BoxError> {
    let response = reservation.send(request).await?;
    let keep_reservation = move |error: hyper::Error| {
        let _kept = &reservation;
        BoxError::from(error)
    };
    Ok(response.map(|body| body.map_err(keep_reservation).boxed_unsync()))
}

/// Describes an error without an exec provider's output, which kube quotes, because tenants see our errors.
fn describe_safely(error: &(dyn std::error::Error + 'static)) -> String {
    match auth_error(error) {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            tracing::warn!(command = cmd, stderr = %String::from_utf8_lossy(&out.stderr), "an exec provider failed");
            format!("the exec provider {cmd} failed ({})", out.status)
        }
        Some(AuthError::AuthExecParse(_)) => "the exec provider printed no ExecCredential".into(),
        _ => describe(error),
    }
}

fn auth_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a AuthError> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref())
}
