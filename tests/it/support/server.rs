//! A scripted model server on loopback.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Uri},
    response::Response,
};
use serde_json::{Value, json};
use tokio::sync::{Barrier, oneshot};

use super::*;

type Page = Box<dyn Fn(&Value) -> Value + Send>;

#[derive(Default)]
pub struct Script {
    /// By purpose. The last reply repeats.
    pub replies: HashMap<&'static str, Vec<Reply>>,
    /// Other paths, such as the list of models.
    pub pages: HashMap<&'static str, Page>,
    /// A request of more tokens overflows, and uses up no reply.
    pub window: Option<usize>,
    /// Its tokens are counted as if a chat template dropped the reasoning before the last user message.
    pub drops_reasoning: bool,
    /// No reply is sent before this many requests are in flight.
    pub crowd: Option<Arc<Barrier>>,
    pub requests: Vec<Request>,
}

pub struct Server {
    pub port: u16,
    script: Arc<Mutex<Script>>,
    running: Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Server {
    pub fn start() -> Self {
        let mut server = Self { port: 0, script: Arc::default(), running: None };
        server.listen();
        server.on("work", then_prove([])).on("review", [done(&[PROOF])]);
        server
            .on("audit", [prove_in_audit()])
            .on("compact", [say("NOTES-SO-FAR")])
            .on("wrap-up", [say("Half is left.")])
            .on("side", [say("SIDE-ANSWER")]);
        server
    }

    /// On the port that it had before, if it had one.
    pub fn listen(&mut self) {
        let listener = std::net::TcpListener::bind(("127.0.0.1", self.port)).unwrap();
        listener.set_nonblocking(true).unwrap();
        self.port = listener.local_addr().unwrap().port();
        let app = Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(self.script.clone());
        let (stop, stopped) = oneshot::channel();
        let serve = async {
            tokio::spawn(axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), app).into_future());
            _ = stopped.await;
        };
        let thread = std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        self.running = Some((stop, thread));
    }

    /// Closes the port and every connection.
    pub fn stop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/v1", self.port)
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    pub fn on(&self, purpose: &'static str, replies: impl IntoIterator<Item = Reply>) -> &Self {
        self.script().replies.insert(purpose, replies.into_iter().collect());
        self
    }

    pub fn page(&self, path: &'static str, page: impl Fn(&Value) -> Value + Send + 'static) {
        self.script().pages.insert(path, Box::new(page));
    }

    /// Those on the worker's history. An audit has one of its own, which [`sent`](Self::sent) gives.
    pub fn requests(&self) -> Vec<Request> {
        self.script().requests.iter().filter(|request| request.purpose() != "audit").cloned().collect()
    }

    pub fn sent(&self, purpose: &str) -> Vec<Request> {
        self.script().requests.iter().filter(|request| request.purpose() == purpose).cloned().collect()
    }

    pub fn purposes(&self) -> String {
        self.requests().iter().map(Request::purpose).collect::<Vec<_>>().join(" ")
    }

    /// Waits for the `nth` request with this purpose, from 0.
    pub fn receives(&self, purpose: &str, nth: usize) -> Request {
        wait_for(purpose, || self.sent(purpose).len() > nth);
        self.sent(purpose).swap_remove(nth)
    }
}

struct MarksOver(Arc<AtomicBool>);

impl Drop for MarksOver {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

async fn answer(State(script): State<Arc<Mutex<Script>>>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let body = serde_json::from_slice(&body).unwrap_or_default();
    let request = Request { path: uri.path().into(), headers, body, over: Arc::default() };
    let _over = MarksOver(request.over.clone());
    let (mut reply, number, usage) = script.lock().unwrap().take_reply(&request);
    if let Some(decide) = reply.decide.clone() {
        reply = decide(&request);
    }
    let crowd = script.lock().unwrap().crowd.clone().filter(|_| number > 0);
    if let Some(crowd) = crowd {
        crowd.wait().await;
    }
    tokio::time::sleep(reply.delay).await;
    let stream = || events(&reply.stream(&request.path, number, reply.usage.unwrap_or(usage))).http;
    let (status, headers, body) = reply.http.clone().or_else(stream).unwrap();
    headers
        .into_iter()
        .fold(Response::builder().status(status), |response, (name, value)| response.header(name, value))
        .body(Body::from(body))
        .unwrap()
}

impl Script {
    /// With the request's number, and its input and cached tokens.
    fn take_reply(&mut self, request: &Request) -> (Reply, usize, (usize, usize)) {
        if !["/v1/chat/completions", "/v1/responses", "/v1/messages"].contains(&request.path.as_str()) {
            let page = self.pages.get(request.path.as_str());
            return (page.map_or(fail(404, json!({})), |page| fail(200, page(&request.body))), 0, (0, 0));
        }
        let render = if self.drops_reasoning { Request::prompt_without_old_reasoning } else { Request::prompt };
        let prompt = render(request);
        let shared =
            |earlier: &Request| render(earlier).bytes().zip(prompt.bytes()).take_while(|(a, b)| a == b).count();
        let usage = (prompt.len() / 4, self.requests.iter().rev().take(2).map(shared).max().unwrap_or(0) / 4);
        self.requests.push(request.clone());
        let reply = match self.replies.get_mut(request.purpose()) {
            _ if self.window.is_some_and(|window| usage.0 > window) => overflow(),
            Some(replies) if replies.len() > 1 => replies.remove(0),
            Some(replies) => replies[0].clone(),
            None => fail(400, json!({"error": "unscripted"})),
        };
        (reply, self.requests.len(), usage)
    }
}
