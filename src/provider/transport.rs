//! HTTP and server-sent events through async-openai, keeping the status, headers and body that its own errors lose.

use std::{error::Error, io, time::Duration};

use async_openai::{
    Client, config::Config, error::OpenAIError, middleware::HttpRequestFactory, traits::RequestOptionsBuilder,
};
use futures::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use http::{HeaderMap, header::CONTENT_TYPE};
use reqwest::{Response, Url};
use secrecy::SecretString;
use serde::Serialize;
use serde_json::Value;
use tokio::{io::AsyncReadExt, time::timeout};
use tokio_util::{
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead},
    io::StreamReader,
};

use super::{Endpoint, EndpointError, ProviderError, ProviderErrorKind, wire::parse_lossy};

/// The most that one event, or one answer that is no stream, may hold.
const MAX_EVENT_BYTES: usize = 4 << 20;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// How long the end of the body may take to follow `[DONE]`.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);
const ENDLESS: &str = "the reply grew past 4 MB without ending; set an output limit on the server";
const CUT: &str = "the stream ended before the reply did";
pub(super) const NO_CONNECTION: &str = "cannot connect";

/// Ends without an error only at `[DONE]`. Dropping it closes its connection.
pub(super) type Events = BoxStream<'static, Result<Value, ProviderError>>;

/// async-openai's own configuration would send `OPENAI_API_KEY` to any host.
#[derive(Clone)]
struct Target {
    url: String,
    headers: HeaderMap,
    no_key: SecretString,
}

impl Config for Target {
    fn headers(&self) -> HeaderMap {
        self.headers.clone()
    }

    fn url(&self, _path: &str) -> String {
        self.url.clone()
    }

    fn query(&self) -> Vec<(&str, &str)> {
        Vec::new()
    }

    fn api_base(&self) -> &str {
        &self.url
    }

    fn api_key(&self) -> &SecretString {
        &self.no_key
    }
}

pub(super) struct Transport {
    client: Client<Target>,
    http: reqwest::Client,
}

impl Transport {
    pub(super) fn new(endpoint: &Endpoint, headers: HeaderMap) -> Result<Self, EndpointError> {
        let http = http_client(&endpoint.url).build().map_err(|error| EndpointError::Client(root_cause(&error)))?;

        let url = endpoint.api_url(endpoint.api.wire().path()).into();
        let sender = http.clone();
        let service = tower::service_fn(move |request: HttpRequestFactory| {
            let sender = sender.clone();
            async move {
                let response = match sender.execute(request.build().await?).await {
                    // The server may have closed a kept connection just as it was taken up again.
                    Err(error) if !error.is_connect() => sender.execute(request.build().await?).await?,
                    response => response?,
                };
                as_event_stream(response).await.map_err(|error| OpenAIError::Boxed(error.into()))
            }
        });
        let target = Target { url, headers, no_key: SecretString::default() };
        Ok(Self { client: Client::build(http.clone(), target).with_http_service(service), http })
    }

    pub(super) async fn stream(&self, body: impl Serialize, headers: HeaderMap) -> Result<Events, ProviderError> {
        let events = self.client.chat().headers(headers).create_stream_byot(body).await.map_err(classify)?;
        Ok(events.map(understand).boxed())
    }

    /// Asks the server about itself. `Ok(Null)` if it answers with anything but JSON and success.
    pub(super) async fn probe(&self, url: Url, body: Option<&Value>) -> Result<Value, ProviderError> {
        match self.fetch(url, body).await {
            Err(error) if !matches!(error.status, None | Some(429 | 502..=504)) => Ok(Value::Null),
            answer => answer,
        }
    }

    pub(super) async fn fetch(&self, url: Url, body: Option<&Value>) -> Result<Value, ProviderError> {
        let request = match body {
            Some(body) => self.http.post(url).json(body),
            None => self.http.get(url),
        };
        let request = request.headers(self.client.config().headers()).timeout(PROBE_TIMEOUT);
        let response = request.send().await.map_err(|error| classify(error.into()))?;
        match (response.status().as_u16(), read_some(response).await) {
            (200, text) => Ok(serde_json::from_str(&text).unwrap_or_default()),
            (status, text) => Err(ProviderError::from_response(status, &HeaderMap::new(), &text)),
        }
    }
}

pub(super) fn endless() -> ProviderError {
    ProviderError::new(ProviderErrorKind::BadReply, ENDLESS)
}

pub(super) fn cut() -> ProviderError {
    ProviderError::transient(CUT)
}

/// Undoes the markers of [`guarded_lines`], and forgives an empty keep-alive or half of a surrogate pair.
fn understand(event: Result<Value, OpenAIError>) -> Result<Value, ProviderError> {
    match &event {
        Ok(event) if event == CUT => return Err(cut()),
        Err(OpenAIError::JSONDeserialize(_, data)) if data.ends_with(ENDLESS) => return Err(endless()),
        Err(OpenAIError::JSONDeserialize(_, data)) => match parse_lossy(data) {
            Value::Null if !data.trim().is_empty() => {}
            mended => return Ok(mended),
        },
        _ => {}
    }
    event.map_err(classify)
}

fn classify(error: OpenAIError) -> ProviderError {
    match error {
        OpenAIError::Boxed(error) => match error.downcast::<ProviderError>() {
            Ok(error) => *error,
            Err(error) => ProviderError::transient(error.to_string()),
        },
        OpenAIError::Reqwest(error) if error.is_connect() => {
            ProviderError::new(ProviderErrorKind::Unreachable, format!("{NO_CONNECTION}: {}", root_cause(&error)))
        }
        OpenAIError::Reqwest(error) => ProviderError::transient(format!("connection lost: {}", root_cause(&error))),
        error => {
            ProviderError::transient(format!("the stream broke: {}", crate::text::one_line(&error.to_string(), 200)))
        }
    }
}

pub(crate) fn http_client(url: &reqwest::Url) -> reqwest::ClientBuilder {
    let mut http = reqwest::Client::builder()
        .user_agent(concat!("untilmet/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect could take the key to another host.
        .redirect(reqwest::redirect::Policy::none());
    let loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    if loopback && url.scheme() == "http" {
        // Loading the system's certificates would be most of the start-up time.
        http = http.tls_certs_only([]).no_proxy();
    }
    http
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

fn reader(response: Response) -> impl tokio::io::AsyncRead + Unpin {
    StreamReader::new(response.bytes_stream().map_err(|error| io::Error::other(root_cause(&error))))
}

async fn read_some(response: Response) -> String {
    let mut body = Vec::new();
    // What came before a broken connection may still name the error.
    _ = reader(response).take(MAX_EVENT_BYTES as u64).read_to_end(&mut body).await;
    String::from_utf8_lossy_owned(body)
}

/// Turns a failure into an error, and a success into a body that the library can safely parse.
async fn as_event_stream(response: Response) -> Result<Response, ProviderError> {
    let (status, headers) = (response.status(), response.headers().clone());
    let content_type = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("");
    if !status.is_success() {
        return Err(ProviderError::from_response(status.as_u16(), &headers, &read_some(response).await));
    } else if content_type.contains("html") {
        return Err(ProviderError::new(ProviderErrorKind::Unreachable, "the answer is a web page"));
    } else if content_type.contains("application/json") {
        // A server that does not stream, or an error under HTTP 200.
        let event = format!("data: {}\n\ndata: [DONE]\n\n", read_some(response).await.replace(['\n', '\r'], " "));
        return Ok(http::Response::new(event).into());
    }
    Ok(http::Response::new(reqwest::Body::wrap_stream(guarded_lines(response))).into())
}

/// The body in whole lines of valid text, and then a marker, which the library reaches only if no `[DONE]` came.
///
/// Its parser has no limit on size, takes quadratic time on pieces that are not lines, stalls on a byte that is not
/// UTF-8, and panics on a byte-order mark. Markers stand in for errors, which would lose their cause on the way.
fn guarded_lines(response: Response) -> impl Stream<Item = io::Result<String>> {
    let lines = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_EVENT_BYTES);
    let lines = stream::try_unfold((FramedRead::new(reader(response), lines), 0), async |(mut lines, event_bytes)| {
        // The library reads ahead into an unbounded channel; this lets its reader keep up.
        tokio::task::coop::consume_budget().await;
        let line = match lines.next().await {
            None => return Ok(None),
            Some(Ok(line)) if event_bytes + line.len() <= MAX_EVENT_BYTES => line,
            Some(Err(AnyDelimiterCodecError::Io(error))) => return Err(error),
            Some(_) => return Ok(Some((format!("data: {ENDLESS}\n\n"), (lines, 0)))),
        };
        let line = String::from_utf8_lossy(line.trim_ascii());
        let line = line.trim_start_matches('\u{feff}');
        if matches!(line, "data: [DONE]" | "data:[DONE]") {
            // The library drops the body here, and only one that was read to its end leaves its connection for reuse.
            _ = timeout(DRAIN_TIMEOUT, lines.by_ref().for_each(async |_| ())).await;
            return Ok(Some((format!("\n{line}\n\n"), (lines, 0))));
        }
        let event_bytes = if line.is_empty() { 0 } else { event_bytes + line.len() };
        Ok(Some((format!("{line}\n"), (lines, event_bytes))))
    });
    // The empty line closes a last event that lacks one.
    lines.chain(stream::iter([Ok(format!("\ndata: \"{CUT}\"\n\n"))]))
}
