//! The lines that an agent prints, up to the evidence that its calls leave.

use std::path::Path;

use serde_json::Value;

use super::{
    Agent, AgentKind,
    calls::Calls,
    dialect::{self, Order, Role, Sign},
    trouble::{Cause, time_until},
};
use crate::{
    exec::{Exit, Launch},
    goal::{Dollars, Usage},
    provider::wire::parse_lossy,
    worker::Effect,
};

/// Every agent's reader gets the lines of `input`.
pub fn agents(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let lines: Vec<Value> = text.lines().map(parse_lossy).collect();
    for kind in [AgentKind::Claude, AgentKind::Codex, AgentKind::Pi, AgentKind::Opencode] {
        let (agent, folder) = (Agent::new(kind), std::env::home_dir().unwrap());
        let order = Order { agent, role: Role::Audit, session: None, key: "key".into(), folder, is_confined: true };
        let mut reader = kind.dialect().prepare(&order, &mut Launch::default()).ok().unwrap();
        let mut signs = Vec::new();
        lines.iter().for_each(|line| reader.read(line, &mut signs));
        follow(signs);
    }
}

fn follow(signs: Vec<Sign>) {
    let (mut calls, mut signs, mut used) = (Calls::new(0), signs.into_iter(), Usage::default());
    while let Some(sign) = signs.next() {
        match sign {
            Sign::Began(id, mut tool) => {
                tool.shorten_path(Path::new("/work"));
                let arguments = tool.arguments.to_string();
                calls.begin(id, tool, &arguments, 1).map(|call| call.label());
            }
            Sign::Ended(id, outcome) => {
                let exit = outcome.exit;
                if let Some((_, Effect::Command, output, _)) = calls.end(&id, outcome, 2, signs.as_slice())
                    && output.is_evidence
                {
                    // Nothing that a command prints can pass for its exit code.
                    assert_eq!(Exit::of(&output.text).is_some_and(Exit::is_success), exit == Some(0));
                }
            }
            Sign::Used(usage, cost) => {
                used += usage;
                _ = (used.cost(), cost.map(|dollars| Dollars::from(dollars).to_string()));
            }
            Sign::Total(total) => used += dialect::beyond(total, used),
            Sign::End(Err(trouble)) if let Cause::Limit(reset) = trouble.cause => {
                _ = (crate::text::duration(time_until(reset)), reset.with_timezone(&chrono::Local).to_rfc3339());
            }
            _ => {}
        }
    }
}
