//! The judge and its goal, driven with no I/O.

mod audit;
mod gates;
mod oracle;
mod properties;
mod review;
mod simulation;
