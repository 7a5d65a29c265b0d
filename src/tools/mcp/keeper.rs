//! Keeps one server going, on a thread of its own, so that nothing the server does can hold up the session.

use std::{io, path::PathBuf, sync::Arc};

use rmcp::{ServiceError, model::CallToolRequestParams};
use serde_json::{Map, Value};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{McpServer, connection::Connection, results};
use crate::{awake, exec::Launcher, text, tools::ToolOutput};

const MAX_LIST_PAGES: usize = 50;

pub(super) enum Question {
    /// The tools that have this word in their name or description.
    List(String),
    Call(String, Map<String, Value>),
}

struct Request {
    question: Question,
    bytes: usize,
    answer: oneshot::Sender<ToolOutput>,
}

/// Dropping it ends its thread, and with that the connection.
pub(super) struct Keeper {
    requests: mpsc::UnboundedSender<Request>,
    _stop: DropGuard,
}

/// The keeper's side on its thread.
struct Attendant {
    server: McpServer,
    folder: PathBuf,
    launcher: Arc<Launcher>,
    connection: Option<Connection>,
}

impl Keeper {
    pub(super) fn start(server: McpServer, folder: PathBuf, launcher: Arc<Launcher>) -> io::Result<Self> {
        let ((requests, inbox), stop) = (mpsc::unbounded_channel(), CancellationToken::new());
        let (attendant, stopped) = (Attendant { server, folder, launcher, connection: None }, stop.clone());
        std::thread::Builder::new().spawn(move || {
            if let Ok(runtime) = tokio::runtime::Builder::new_current_thread().enable_all().build() {
                runtime.block_on(stopped.run_until_cancelled(Box::pin(attendant.serve(inbox))));
            }
        })?;
        Ok(Self { requests, _stop: stop.drop_guard() })
    }

    /// The answer has about `bytes` at most. Dropping the future cancels the call.
    pub(super) async fn ask(&self, question: Question, bytes: usize) -> ToolOutput {
        let (answer, answered) = oneshot::channel();
        _ = self.requests.send(Request { question, bytes, answer });
        answered.await.unwrap_or_else(|_| ToolOutput::refused("The MCP client has stopped; do without this server."))
    }
}

impl Attendant {
    async fn serve(mut self, mut inbox: mpsc::UnboundedReceiver<Request>) {
        match self.connect().await {
            Ok(connection) => self.connection = Some(connection),
            // A call that has waited for this start does not wait for a second.
            Err(why) => inbox.try_recv().into_iter().for_each(|request| _ = request.answer.send(self.failure(&why))),
        }
        while let Some(Request { question, bytes, mut answer }) = inbox.recv().await {
            let outcome = tokio::select! {
                biased;
                () = answer.closed() => continue,
                outcome = self.answer(question, bytes) => outcome,
            };
            let output = outcome.unwrap_or_else(|why| {
                self.connection = None;
                self.failure(&why)
            });
            _ = answer.send(ToolOutput { text: text::ends(&output.text, bytes), ..output });
        }
    }

    async fn connect(&self) -> Result<Connection, String> {
        Connection::open(&self.server, &self.folder, &self.launcher).await
    }

    /// After an error the connection is of no more use.
    async fn answer(&mut self, question: Question, bytes: usize) -> Result<ToolOutput, String> {
        let connection = match self.connection.take().filter(Connection::is_open) {
            Some(connection) => connection,
            None => self.connect().await?,
        };
        let (connection, McpServer { name, timeout, .. }) = (self.connection.insert(connection), &self.server);
        let client = connection.client();
        let ask = async {
            match question {
                Question::List(word) => {
                    let tools = client.list_all_tools_with_max_pages(MAX_LIST_PAGES).await?.items;
                    let advice = client.peer_info().and_then(|info| info.instructions.clone()).unwrap_or_default();
                    Ok(ToolOutput::observed(results::listing(name, &advice, &tools, &word, bytes), true))
                }
                Question::Call(tool, arguments) => {
                    let result = client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments)).await?;
                    Ok(results::output(result, bytes))
                }
            }
        };
        match awake::timeout(*timeout, ask).await {
            Some(Ok(output)) => Ok(output),
            Some(Err(ServiceError::McpError(error))) => {
                Ok(ToolOutput::refused(&format!("The call to the MCP server {name} failed: {}", error.message)))
            }
            Some(Err(error)) => Err(connection.explain(&error).await),
            None => Err(format!("gave no answer in {}, and the call may have run", text::duration(*timeout))),
        }
    }

    fn failure(&self, why: &str) -> ToolOutput {
        ToolOutput::refused(&format!("The MCP server {} {why}\nThe next call connects to it anew.", self.server.name))
    }
}
