//! Requests under our own credentials, as a kubeconfig or the pod gives them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, FutureExt, Shared};
use http::{Request, Response, StatusCode};
use kube::client::{AuthError, Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

use super::connection::{Connection, Connector};
use super::exchange::describe;
use super::lock;

const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

type Login = Shared<BoxFuture<'static, Result<kube::Client, String>>>;

/// Logs in at first use, and again after the server has rejected the credentials.
pub struct OwnCredentials {
    config: kube::Config,
    login: Mutex<Option<Login>>,
}

impl OwnCredentials {
    pub fn new(config: kube::Config) -> Self {
        Self { config, login: Mutex::default() }
    }

    /// Sends a request whose URI is a path. An error's text holds no credentials.
    pub async fn send(&self, request: Request<Body>) -> Result<Response<Body>, String> {
        let login = lock(&self.login).get_or_insert_with(|| log_in(self.config.clone()).boxed().shared()).clone();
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
async fn log_in(config: kube::Config) -> Result<kube::Client, String> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let runtime = tokio::runtime::Handle::current();
    let work = move || {
        let _context = runtime.enter();
        sender.send(client(&config).map_err(|error| describe_safely(&*error))).ok();
    };
    std::thread::Builder::new().name("login".into()).spawn(work).map_err(|error| error.to_string())?;
    match tokio::time::timeout(LOGIN_TIMEOUT, receiver).await {
        Ok(Ok(result)) => result,
        _ => Err("the credentials' exec provider did not finish".into()),
    }
}

fn client(config: &kube::Config) -> Result<kube::Client, BoxError> {
    let authorization = config.auth_layer()?;
    let connection = Arc::new(Connection::new(Connector::identified(config)?));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(authorization)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| {
            let connection = Arc::clone(&connection);
            async move { connection.send(request).await }.boxed()
        });
    Ok(kube::Client::new(service, &config.default_namespace))
}

/// kube quotes an exec provider's output in its errors, and ours are shown to tenants.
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
