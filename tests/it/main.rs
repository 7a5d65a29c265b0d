//! Tests through the public API and the binary, over real HTTP and a real pseudo-terminal.

#![cfg(feature = "cli")]
#![allow(unreachable_pub)]

mod agents;
mod agents_model;
mod agents_real;
mod audit;
mod budgets;
mod cache;
mod checkpoints;
mod compaction;
mod config;
mod cost;
mod crashes;
mod evidence;
mod examples;
mod first_run;
mod gates;
mod goal_properties;
mod help;
mod images;
mod instructions;
mod library;
mod live;
mod mcp;
mod models;
mod next_goals;
mod ollama;
mod other_shells;
mod parser_properties;
mod piped;
mod prompt_editor;
mod proof;
mod provider_errors;
mod quirks;
mod readers;
mod real_server;
mod recovery;
mod repl;
mod report;
mod reruns;
mod resuming;
mod review_command;
mod rounds;
mod sandbox;
mod scratch;
mod screen;
mod self_made;
mod sessions;
mod streams;
mod support;
mod tools;
mod undo;
mod view;
mod waits;
mod worktrees;
