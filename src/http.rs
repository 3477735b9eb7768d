//! The HTTP port: `/healthz` says that the process runs, `/readyz` that its role is in service, and the role gives the rest.
//!
//! Those two tell nothing else, and probes have no credentials. Every other path needs a user who may run `INFO`.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{AUTHORIZATION, HOST, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use seawall_sentinel::observe::{Console, Page};
use seawall_wire::acl::{DEFAULT_USER, Guard, User};
use seawall_wire::answers::Metrics;
use seawall_wire::command;
use seawall_wire::io::{ListenError, Os, Platform, Port};
use seawall_wire::resp::OwnedArgs;
use tokio::sync::Semaphore;

use crate::cli::Network;

const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const REQUEST_LIMIT: Duration = Duration::from_secs(2);
/// A sentinel may have to wait for others.
const CONNECTION_LIMIT: Duration = Duration::from_secs(10);
/// With trusted types and no policy for them, the browser refuses to make markup from any string.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(Clone)]
pub enum Site {
    Node(seawall_node::Observer<Os>),
    Router(seawall_router::Observer),
    Sentinel(seawall_sentinel::Observer, Console),
}

impl Site {
    fn is_ready(&self) -> bool {
        match self {
            Self::Node(node) => node.is_ready(),
            Self::Router(router) => router.is_ready(),
            Self::Sentinel(sentinel, _) => sentinel.is_ready(),
        }
    }

    fn guard(&self) -> &Guard {
        match self {
            Self::Node(node) => node.guard(),
            Self::Router(router) => router.guard(),
            Self::Sentinel(sentinel, _) => sentinel.guard(),
        }
    }

    async fn page(&self, path: &str, user: &User) -> Option<Page> {
        let metrics = match self {
            Self::Sentinel(_, console) => {
                return console
                    .page(path, may_run(user, "memory hotkeys") && may_run(user, "memory bigkeys"))
                    .await;
            }
            _ if path != "/metrics" => return None,
            Self::Node(node) => node.metrics(),
            Self::Router(router) => router.metrics(&Os),
        };
        Some(Page { content_type: Metrics::CONTENT_TYPE, body: metrics.into() })
    }
}

pub struct HttpPort {
    port: Option<Port<Os>>,
    is_local: bool,
}

impl HttpPort {
    /// Comes before the role starts, so that a port in use stops it before it has joined anything.
    pub async fn open(network: &Network) -> Result<Self, ListenError> {
        let port = match network.http_port {
            Some(port) => Some(Port::open(&Os, network.socket(port), "--http-port").await?),
            None => None,
        };
        Ok(Self { port, is_local: network.bind.to_canonical().is_loopback() })
    }

    pub fn serve(self, site: impl FnOnce() -> Site) {
        let Self { port: Some(port), is_local } = self else { return };
        let (site, seats) = (site(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        Os.spawn(async move {
            loop {
                let (stream, _) = port.accept().await;
                let Ok(seat) = Arc::clone(&seats).try_acquire_owned() else { continue };
                let site = site.clone();
                let service = service_fn(move |request: Request<_>| {
                    let (site, (head, _)) = (site.clone(), request.into_parts());
                    async move { Ok::<_, !>(answer(&site, &head, is_local).await) }
                });
                let connection = http1::Builder::new()
                    .timer(TokioTimer::new())
                    .header_read_timeout(REQUEST_LIMIT)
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

async fn answer(site: &Site, Parts { uri, headers, .. }: &Parts, is_local: bool) -> Response<String> {
    let text =
        |status, body: &'static str| respond(status, Page { content_type: "text/plain", body: body.into() });
    match uri.path() {
        "/healthz" => text(StatusCode::OK, "ok\n"),
        "/readyz" if site.is_ready() => text(StatusCode::OK, "ready\n"),
        "/readyz" => text(StatusCode::SERVICE_UNAVAILABLE, "not ready\n"),
        path => match identify(headers, site.guard()).filter(|user| may_run(user, "info")) {
            None => text(StatusCode::UNAUTHORIZED, "give a user and its password\n"),
            // Else a web page could point its own name at this machine, and read the names of keys.
            Some(user)
                if path == Console::OVERVIEW
                    && is_local
                    && user.is_open()
                    && !names_this_machine(headers) =>
            {
                text(
                    StatusCode::FORBIDDEN,
                    "without a password, open the dashboard at localhost or an IP address\n",
                )
            }
            Some(user) => match site.page(path, &user).await {
                Some(page) => respond(StatusCode::OK, page),
                None => {
                    text(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz, or / on a sentinel\n")
                }
            },
        },
    }
}

/// By HTTP's basic authentication, or else as the default user if that needs no password.
fn identify(headers: &HeaderMap, guard: &Guard) -> Option<Arc<User>> {
    let Some(header) = headers.get(AUTHORIZATION) else {
        return guard.users().get(DEFAULT_USER).filter(|user| user.is_open()).cloned();
    };
    let both = decode(header.as_bytes())?;
    let colon = both.iter().position(|&byte| byte == b':')?;
    guard.identify(&both[..colon], &both[colon + 1..])
}

fn decode(header: &[u8]) -> Option<Vec<u8>> {
    let (_, encoded) =
        header.split_at_checked(6).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"basic "))?;
    BASE64_STANDARD.decode(encoded.trim_ascii()).ok()
}

fn may_run(user: &User, words: &str) -> bool {
    let request: OwnedArgs = words.split(' ').collect();
    command::resolve(request.args()).is_ok_and(|spec| user.has_command(spec))
}

fn names_this_machine(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_some_and(|it| {
        it.host() == "localhost" || it.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    })
}

fn respond(status: StatusCode, page: Page) -> Response<String> {
    let mut response = Response::builder()
        .status(status)
        .header("content-type", page.content_type)
        .header("content-security-policy", HeaderValue::from_static(CONTENT_POLICY))
        .header("x-content-type-options", "nosniff")
        .header("cache-control", "no-store");
    if status == StatusCode::UNAUTHORIZED {
        response = response.header(WWW_AUTHENTICATE, "Basic realm=\"seawall\"");
    }
    response.body(page.body.into()).expect("the headers are valid")
}
