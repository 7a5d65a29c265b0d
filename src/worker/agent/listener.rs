//! Turns the signs of an agent into reports to its session.

use std::time::Duration;

use super::{
    Memory, Witnessed,
    dialect::{Sign, beyond},
    launch::Launcher,
    run::{Burst, Run, Sent},
    trouble::{Cause, Trouble},
};
use crate::{
    awake,
    goal::{Dollars, Usage},
    history::{Reply, Stamp},
    provider::{Progress, Purpose, RequestRecord},
    tools::ToolOutput,
    worker::{Effect, Report, Task, Worked},
    workspace::WorkspaceCopy,
};

/// A fork whose model has called more tools than this is given up.
const STRAY_CALLS: usize = 8;
/// Codex tells nothing of a call that is refused, so only time can end a fork that never stops calling.
const FORK_SILENCE: Duration = Duration::from_secs(1800);

pub(super) struct Listener<'a> {
    launcher: &'a Launcher,
    task: &'a mut Task,
    purpose: Purpose,
    /// Where an auditor works.
    copy: Option<&'a WorkspaceCopy>,
    /// Of a fork: its last words, and its calls.
    reply: Reply,
    /// How long the agent has last said that it will wait.
    wait: Duration,
}

impl<'a> Listener<'a> {
    pub(super) fn new(
        launcher: &'a Launcher,
        task: &'a mut Task,
        purpose: Purpose,
        copy: Option<&'a WorkspaceCopy>,
    ) -> Self {
        Self { launcher, task, purpose, copy, reply: Reply::default(), wait: Duration::ZERO }
    }

    /// Until a call has ended, or the agent has no more to say.
    pub(super) async fn follow(mut self, run: &mut Run) -> Result<Worked, Trouble> {
        while let Some(burst) = run.next().await {
            if self.hear(burst, run).await? && run.end.is_none() {
                return Ok(Worked::MidTurn);
            }
        }
        Ok(Worked::TurnEnded)
    }

    /// The reply to a fork.
    pub(super) async fn answer(mut self, mut run: Run) -> Result<Reply, Trouble> {
        let silent = || Trouble::new(Cause::Other, "it printed nothing for half an hour");
        while let Some(burst) =
            awake::timeout(self.wait.saturating_add(FORK_SILENCE), run.next()).await.ok_or_else(silent)?
        {
            self.hear(burst, &mut run).await?;
            if self.reply.calls.len() > STRAY_CALLS {
                return Ok(self.reply);
            }
        }
        run.finish().await.map(|()| Reply { text: self.reply.text, ..Reply::default() })
    }

    /// Returns whether a call has ended.
    async fn hear(&mut self, Burst { at, signs }: Burst, run: &mut Run) -> Result<bool, Trouble> {
        let (has_result, mut signs) = (signs.iter().any(|sign| matches!(sign, Sign::Ended(..))), signs.into_iter());
        while let Some(sign) = signs.next() {
            if sign.is_from_the_model() {
                run.end = None;
                if let Some(sent) = run.sent.take_if(|sent| sent.is_taken) {
                    self.remember(|memory| {
                        memory.unheard.drain(..sent.messages.min(memory.unheard.len()));
                        memory.needs_recap &= !sent.has_recap;
                    });
                }
            }
            self.take(sign, at, signs.as_slice(), run).await?;
        }
        if has_result {
            run.calls.settle(at);
        }
        Ok(has_result)
    }

    async fn take(&mut self, sign: Sign, at: Stamp, following: &[Sign], run: &mut Run) -> Result<(), Trouble> {
        let (is_work, is_fork) =
            (self.purpose == Purpose::Work, !matches!(self.purpose, Purpose::Work | Purpose::Audit));
        match sign {
            Sign::Session(session) if is_work => self.open(session).await?,
            Sign::Took => (run.sent, run.end) = (run.sent.map(|sent| Sent { is_taken: true, ..sent }), None),
            Sign::Text(text) if is_work => self.tell(Report::Link(Progress::Text(text))),
            Sign::Thinking(text) if is_work => self.tell(Report::Thinking(text)),
            Sign::Said(text) if is_fork => self.reply.text = text,
            Sign::Said(text) => self.tell(Report::Reply(Reply { text: self.in_workspace(text), ..Reply::default() })),
            Sign::Began(id, mut tool) => {
                tool.shorten_path(&self.launcher.shell.workspace);
                let arguments = self.in_workspace(tool.arguments.to_string());
                let Some(call) = run.calls.begin(id, tool, &arguments, at) else { return Ok(()) };
                if is_fork {
                    self.reply = Reply {
                        calls: [std::mem::take(&mut self.reply.calls), vec![call]].concat(),
                        ..Reply::default()
                    };
                } else {
                    self.tell(Report::Agent(Witnessed::CallBegan(call)));
                }
            }
            Sign::Ended(id, result) => match run.calls.end(&id, result, at, following) {
                Some((call, Effect::Command, output, _)) if is_fork && output.is_evidence => {
                    return Err(Trouble::new(Cause::Other, &format!("it ran `{}` in a review", call.subject())));
                }
                Some((call, effect, output, span)) if !is_fork => {
                    let output = ToolOutput { text: self.in_workspace(output.text), ..output };
                    self.tell(Report::Agent(Witnessed::CallEnded(call, effect, output, span)));
                }
                _ => {}
            },
            Sign::Unwatched => run.calls.lose_sight(),
            Sign::Used(usage, cost) => self.count(usage, cost),
            Sign::Total(total) => {
                let before = std::mem::replace(&mut run.total, total);
                self.remember(|memory| memory.total = total);
                self.count(if total.input < before.input { total } else { beyond(total, before) }, None);
            }
            Sign::Compacted(tokens) if is_work => {
                run.sent.iter_mut().for_each(|sent| sent.has_recap = false);
                self.remember(|memory| (memory.needs_recap, memory.prefix_tokens) = (true, 0));
                self.tell(Report::Agent(Witnessed::Compacted(tokens)));
            }
            Sign::Retry(delay, reason) => {
                self.wait = delay;
                let reason = self.launcher.shell.secrets.hide(format!("{}: {reason}", self.launcher.agent.kind));
                self.tell(Report::Link(Progress::Retry(delay, reason)));
            }
            Sign::Answer(line) => run.write(format!("{line}\n")),
            Sign::End(end) => run.ends(end),
            Sign::Abort(trouble) => return Err(trouble),
            Sign::Session(_) | Sign::Text(_) | Sign::Thinking(_) | Sign::Compacted(_) | Sign::Behind => {}
        }
        Ok(())
    }

    async fn open(&mut self, session: String) -> Result<(), Trouble> {
        // It becomes an argument, and a part of a path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if !session.starts_with(|c: char| c.is_ascii_alphanumeric()) || !session.chars().all(is_plain) {
            return Err(Trouble::new(Cause::Other, &format!("it gave its session the unknown name {session:?}")));
        }
        let (kind, version) = (self.launcher.agent.kind, self.launcher.version().await?.to_owned());
        let quoted = |word: &String| match word.split_once('=') {
            Some((name, value)) => format!("{name}={}", shlex::try_quote(value).unwrap_or_default()),
            None => shlex::try_quote(word).unwrap_or_default().into(),
        };
        let open = kind.dialect().open(&session, &self.launcher.key).iter().map(quoted).collect::<Vec<_>>().join(" ");
        self.remember(|memory| memory.session = Some(session.clone()));
        self.tell(Report::Agent(Witnessed::Session { name: kind.to_string(), version, session, open }));
        Ok(())
    }

    fn count(&mut self, usage: Usage, cost: Option<f64>) {
        if usage.input == 0 && usage.output == 0 {
            return;
        }
        let record = RequestRecord {
            purpose: self.purpose,
            carrier: None,
            usage,
            cost: cost.map(|dollars| Dollars::from(dollars).into()).unwrap_or_default(),
            estimated: false,
            expected_cached: self.task.memory.prefix_tokens.min(usage.input),
            miss: None,
            drops_reasoning: false,
            prefix: String::new(),
        };
        self.remember(|memory| memory.prefix_tokens = usage.input);
        self.tell(Report::Link(Progress::Answered(record)));
    }

    /// Only a turn changes what is remembered.
    fn remember(&mut self, change: impl FnOnce(&mut Memory)) {
        if self.purpose == Purpose::Work {
            change(&mut self.task.memory);
            self.tell(Report::Agent(Witnessed::Remember(self.task.memory.clone())));
        }
    }

    fn in_workspace(&self, text: String) -> String {
        self.copy.map(|copy| copy.to_workspace(&text)).unwrap_or(text)
    }

    fn tell(&self, report: Report) {
        self.task.reporter.tell(report);
    }
}
