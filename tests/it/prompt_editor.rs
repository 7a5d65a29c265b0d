//! The REPL's prompt: history, completion, paste and wide characters.

use crate::{repl::open, support::*};

#[test]
fn the_prompt_has_history_completion_paste_and_wide_characters() {
    let world = World::new();
    world.on("work", [say("Noted.")]);
    let mut repl = open(&world);
    repl.press("/go\tp\t");
    repl.shows("› /goal pause");
    repl.press("\x15\x1b[200~/etc/hosts says\r\n日本語\x1b[201~");
    repl.shows("  日本語");
    wait_for("the cursor", || repl.cursor_column() == 8);
    repl.enter("");
    assert_eq!(world.receives("work", 0).items()[1]["content"], "/etc/hosts says\n日本語");
    repl.shows("Noted.");
    repl.press("\x04");
    assert_eq!(repl.exit_code(), 0);

    let mut repl = open(&world);
    repl.press("\x1b[A");
    repl.shows("› /etc/hosts says\n  日本語");
    repl.press(&"語".repeat(20));
    repl.resize(30);
    repl.shows(&format!("  日本{}\n  {}\n", "語".repeat(11), "語".repeat(10)));
}

#[test]
fn a_long_burst_of_keys_arrives_whole() {
    let (world, message) = (World::new(), "word ".repeat(700) + "end");
    world.on("work", [say("Noted.")]);
    let mut repl = open(&world);
    repl.enter(&message);
    repl.shows("Noted.");
    assert_eq!(world.told(0), message);
}

#[test]
fn tab_completes_a_path_after_an_at_sign() {
    let world = World::new();
    world.shell(
        "mkdir -p src/deep out; touch src/{größe,grün}.rs 'src/deep/Parser one.rs' out/parser.o; echo out > .gitignore",
    );
    let mut repl = open(&world);
    repl.press("Mail me@s\t about @s\t\t");
    repl.shows("› Mail me@s about @src/\n  src/deep/  src/größe.rs  src/grün.rs\n");
    repl.press("g\tü\tand @pars then\x1b[D\x1b[D\x1b[D\x1b[D\x1b[D\t");
    repl.shows("about @src/grün.rs and @src/deep/Parser one.rs  then\n");
}

#[test]
fn the_prompt_history_is_pruned_to_its_latest_lines() {
    let world = World::new();
    world.configure("history.jsonl", &(1..=3000).map(|number| format!("\"line {number}\"\n")).collect::<String>());
    let mut repl = open(&world);
    repl.press("\x1b[A");
    repl.shows("› line 3000");
    assert_eq!(world.shell("sed -n '1p;$=' $UNTILMET_HOME/history.jsonl"), "\"line 2501\"\n500\n");
}
