//! The HTTP port: `/healthz` says that the process runs, and `/readyz` that its role is in service.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use seawall_wire::io::{ListenError, Os, Platform, Port};
use tokio::sync::Semaphore;

use crate::cli::Network;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const CONNECTION_LIMIT: Duration = Duration::from_secs(2);

pub struct Health(Option<Port<Os>>);

impl Health {
    /// Comes before the role starts, so that a port in use stops it before it has joined anything.
    pub async fn open(network: &Network) -> Result<Self, ListenError> {
        let Some(port) = network.http_port else { return Ok(Self(None)) };
        Ok(Self(Some(Port::open(&Os, network.socket(port), "--http-port").await?)))
    }

    pub fn serve(self, is_ready: impl Fn() -> bool + Clone + 'static) {
        let Some(port) = self.0 else { return };
        let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Os.spawn(async move {
            loop {
                let (stream, _) = port.accept().await;
                let Ok(seat) = Arc::clone(&seats).try_acquire_owned() else { continue };
                let is_ready = is_ready.clone();
                let service = service_fn(move |request| {
                    std::future::ready(Ok::<_, Infallible>(answer(request.uri().path(), is_ready())))
                });
                let connection = http1::Builder::new()
                    .keep_alive(false)
                    .half_close(true)
                    .max_buf_size(MAX_REQUEST_BYTES)
                    .serve_connection(TokioIo::new(stream), service);
                Os.spawn(async move {
                    let _ = Os.timeout(CONNECTION_LIMIT, connection).await;
                    drop(seat);
                });
            }
        });
    }
}

fn answer(path: &str, ready: bool) -> Response<String> {
    let (status, body) = match path {
        "/healthz" => (StatusCode::OK, "ok\n"),
        "/readyz" if ready => (StatusCode::OK, "ready\n"),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        _ => (StatusCode::NOT_FOUND, "try /healthz or /readyz\n"),
    };
    let response = Response::builder().status(status).header("content-type", "text/plain");
    response.body(body.into()).expect("the header is valid")
}
