//! The `untilmet` command.

fn main() -> std::process::ExitCode {
    untilmet::cli::main()
}
