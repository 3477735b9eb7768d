//! The HTTP port: `/healthz` says that the process runs, and `/readyz` that its role is in service.
//!
//! Those two tell nothing else, and probes have no credentials. Every other path needs a user who may run `INFO`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HeaderMap, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Response, StatusCode};
use hyper_util::rt::TokioIo;
use seawall_wire::acl::{DEFAULT_USER, Guard};
use seawall_wire::command;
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

    pub fn serve<R: Clone + 'static>(self, role: R, is_ready: fn(&R) -> bool, guard: fn(&R) -> &Guard) {
        let Some(port) = self.0 else { return };
        let seats = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        Os.spawn(async move {
            loop {
                let (stream, _) = port.accept().await;
                let Ok(seat) = Arc::clone(&seats).try_acquire_owned() else { continue };
                let role = role.clone();
                let service = service_fn(move |request| {
                    let is_admitted = || is_admitted(request.headers(), guard(&role));
                    std::future::ready(Ok::<_, Infallible>(answer(
                        request.uri().path(),
                        is_ready(&role),
                        is_admitted,
                    )))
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

/// By HTTP's basic authentication, or else as the default user if that needs no password.
fn is_admitted(headers: &HeaderMap, guard: &Guard) -> bool {
    let user = match headers.get(AUTHORIZATION) {
        None => guard.users().get(DEFAULT_USER).filter(|user| user.is_open()).cloned(),
        Some(header) => decode(header.as_bytes()).and_then(|both| {
            let colon = both.iter().position(|&byte| byte == b':')?;
            guard.identify(&both[..colon], &both[colon + 1..])
        }),
    };
    user.zip(command::by_name(b"info")).is_some_and(|(user, info)| user.has_command(info))
}

fn decode(header: &[u8]) -> Option<Vec<u8>> {
    let (_, encoded) =
        header.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "))?;
    BASE64_STANDARD.decode(encoded.trim_ascii()).ok()
}

fn answer(path: &str, ready: bool, is_admitted: impl FnOnce() -> bool) -> Response<String> {
    let (status, body) = match path {
        "/healthz" => (StatusCode::OK, "ok\n"),
        "/readyz" if ready => (StatusCode::OK, "ready\n"),
        "/readyz" => (StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        _ if !is_admitted() => (StatusCode::UNAUTHORIZED, "give a user and its password\n"),
        _ => (StatusCode::NOT_FOUND, "try /healthz or /readyz\n"),
    };
    let mut response = Response::builder().status(status).header("content-type", "text/plain");
    if status == StatusCode::UNAUTHORIZED {
        response = response.header(WWW_AUTHENTICATE, "Basic realm=\"seawall\"");
    }
    response.body(body.into()).expect("the header is valid")
}
