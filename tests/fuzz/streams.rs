//! A server's stream, from its bytes to the request that sends the reply back.

use std::sync::{Arc, LazyLock};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpListener,
    runtime::{Builder, Runtime},
};

use super::{Api, Bill, Completion, Conversation, Endpoint, Head, Provider, Request, wire::parse_lossy};
use crate::history::Entry;

/// A connection costs far more than parsing does, so only one input in this many is sent over one.
const SENT_ONE_IN: usize = 16;
const MOST_CHUNKS: usize = 24;

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().enable_all().build().unwrap());
static SERVER: LazyLock<TcpListener> = LazyLock::new(|| RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());

/// `body` is that of a response in the format of `api`, which must be the same in every call.
pub fn stream(api: Api, body: &[u8]) {
    static CLIENT: std::sync::OnceLock<(Provider, Conversation)> = std::sync::OnceLock::new();
    let (provider, conversation) = CLIENT.get_or_init(|| {
        let endpoint = Endpoint::new(&format!("http://{}/v1", SERVER.local_addr().unwrap())).unwrap().with_api(api);
        let mut conversation = Conversation::new(Arc::new(Head::new(&endpoint, "", &[], "")));
        conversation.push(Entry::User("Go on.".into()));
        (Provider::new(endpoint).unwrap(), conversation)
    });
    if let Some(Completion { reply, .. }) = assemble(api, body) {
        let mut conversation = conversation.clone();
        conversation.push(Entry::Reply(reply));
        conversation.without_signatures();
        serde_json::to_string(&Request::work(&conversation)).unwrap();
    }
    let seed: usize = body.iter().map(|byte| usize::from(*byte)).sum();
    // After an error that names the cache key the client asks again, and this server answers once.
    if seed.is_multiple_of(SENT_ONE_IN) && !String::from_utf8_lossy(body).contains(super::CACHE_KEY) {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let mut cuts: Vec<_> = (0..MOST_CHUNKS).map(|_| random.usize(..=body.len())).chain([0, body.len()]).collect();
        cuts.sort();
        let request = Request::work(conversation);
        let chunks: Vec<_> = cuts.windows(2).map(|cut| &body[cut[0]..cut[1]]).collect();
        assert_eq!(receive(provider, &request, &[body]), receive(provider, &request, &chunks));
    }
}

fn assemble(api: Api, body: &[u8]) -> Option<Completion> {
    let (mut assembler, mut bill) = (api.wire().assembler(), Bill::default());
    for data in String::from_utf8_lossy(body).lines().filter_map(|line| line.strip_prefix("data: {")) {
        let event = parse_lossy(&format!("{{{data}"));
        bill.read(&event);
        assembler.event(event).ok()?;
    }
    if !assembler.has_ended() {
        assembler.presume_whole();
    }
    assembler.finish().inspect(|completion| _ = completion.usage.map(|usage| bill.cost(usage, None)))
}

/// All that the client makes of a body that comes in these chunks.
fn receive(provider: &Provider, request: &Request, chunks: &[&[u8]]) -> String {
    let mut response = b"HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n".to_vec();
    for chunk in chunks.iter().copied().filter(|chunk| !chunk.is_empty()).chain([&[][..]]) {
        response.extend([format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
    }
    let serve = async {
        let (mut socket, _) = SERVER.accept().await?;
        socket.read_u8().await?;
        socket.write_all(&response).await?;
        socket.read_to_end(&mut Vec::new()).await
    };
    // A call with no id gets a random one.
    fastrand::seed(0);
    let mut shown = String::new();
    let (_, result) = RUNTIME.block_on(async { tokio::join!(serve, provider.send(request, |it| shown += &it.text)) });
    format!("{shown:?} {:?}", result.map(|(completion, _)| completion).map_err(|error| (error.kind, error.message)))
}
