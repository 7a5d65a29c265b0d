//! Redaction: which values are secrets, where they are removed, and what must stay intact.

use std::{fs, path::Path};

use crate::{
    support::*,
    tools::{read, results},
};

/// Every secret here contains it, and no other value does.
const MARKER: &str = "m4deup";
const TOKEN: &str = "m4deup-token-0123456789";

fn write_file(directory: &Path, name: &str, content: &str) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// A snapshot's `blobs` file has the workspace's files byte for byte, so that undo can restore them.
#[track_caller]
fn assert_not_stored(world: &World) {
    assert_eq!(
        world.shell(&format!("grep -rla {MARKER} $UNTILMET_HOME --exclude=config.toml --exclude=blobs || true")),
        ""
    );
}

#[track_caller]
fn assert_no_leak(world: &World) {
    world.requests().iter().for_each(|request| assert_lacks(&request.text(), MARKER));
    assert_not_stored(world);
}

fn edit_file(path: &str, old: &str, new: &str) -> Reply {
    call("edit", json!({"path": path, "old_string": old, "new_string": new}))
}

#[test]
fn secret_variables_are_redacted_and_still_reach_commands() {
    let mut world = World::new();
    let variables = [
        ("GITHUB_TOKEN", TOKEN, "[key]"),
        ("AWS_SECRET_ACCESS_KEY", "/m4deup+AWS/0123", "[key]"),
        ("PGPASSWORD", "m4deup\"pg", "[key]"),
        ("OPENAI_KEY", "m4deup-token-0123456789-longer", "[key]"),
        ("SECRET_KEY_BASE", "m4deup0base", "[key]"),
        ("DATABASE_URL", "postgres://app:m4deup%40db@a:1,b:2/app", "postgres://app:[key]@a:1,b:2/app"),
        ("CONNECTION", "Server=db;Password=m4deup-ado;Pooling=true", "Server=db;Password=[key];Pooling=true"),
        ("CHAT_WEBHOOK_URL", "https://chat.example/hooks/m4deup0123456789abcdef", "https://chat.example/hooks/[key]"),
        (
            "ACCOUNT",
            r#"{"project":"shop-1234","private_key":"m4deup-json"}"#,
            r#"{"project":"shop-1234","private_key":"[key]"}"#,
        ),
        (
            "DEPLOY_KEY",
            "-----BEGIN KEY-----\nm4deupLine1\nm4deupLine2\n-----END KEY-----",
            "-----BEGIN KEY-----\n[key]\n[key]\n-----END KEY-----",
        ),
    ];
    variables.iter().for_each(|(name, value, _)| world.set_env(name, value));
    let outputs = results(&world, &[], variables.map(|(name, ..)| sh(&format!("echo \"${name}\" ${{#{name}}}"))));
    for ((_, value, redacted), output) in variables.iter().zip(outputs) {
        assert_eq!(output, format!("{redacted} {}\nexit code: 0", value.len()));
    }
    assert_no_leak(&world);
}

#[test]
fn plain_values_are_not_redacted() {
    let mut world = World::new();
    let variables = [
        ("POSTGRES_PASSWORD", "postgres"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("MAX_TOKENS", "100000"),
        ("SIGNING_KEY_FILE", "secrets/Signing2024"),
        ("TLS_KEY", "certs/server-2024.pem"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app/account-2024"),
        ("JWT_SECRET", "your-secret-key-here"),
        ("TOKEN_URL", "https://login.example/oauth2/token"),
        ("STRIPE_PUBLISHABLE_KEY", "pk_0123456789abcdef"),
        ("GIT_AUTHOR_NAME", "Example Author 2"),
        ("DATABASE_URL", "postgres://shop_2024:shop_2024@db/shop_2024"),
    ];
    variables.iter().for_each(|(name, value)| world.set_env(name, value));
    write_file(&world.work, ".env.example", "SERVICE_TOKEN=sample-0123456789\n");
    let [environment, template] = results(&world, &[], [sh("env"), read(".env.example")]);
    variables.iter().for_each(|(name, value)| assert_has(&environment, &format!("{name}={value}\n")));
    assert_eq!(template, "SERVICE_TOKEN=sample-0123456789\n");
}

#[test]
fn dotenv_files_are_redacted_in_every_dialect_up_to_the_repository_root() {
    let mut world = World::new();
    let lines = [
        "\u{feff}A_TOKEN=m4deup-bom",
        "not an assignment",
        "export B_SECRET = \"m4deup \\\"quoted\\\"\" # comment",
        "C_PASSWORD='m4deup$single#'",
        "D_TOKEN=m4deup-bare # comment",
        "# E_TOKEN=m4deup-commented",
        "F_KEY=\"m4deup-first\r\nm4deup-second\"",
        "G_KEY=\"m4deup-third\\nm4deup-fourth\"",
        "PORT=8080",
    ];
    write_file(&world.work, ".env", &lines.join("\r\n"));
    write_file(&world.work, "service/.env.local", "REDIS_URL=redis://:m4deup%2Fredis@cache\n");
    world.work.push("service");
    world.shell("mkfifo .env.pipe");
    let calls = [sh("cat ../.env .env.local"), read("../.env"), sh("echo N_TOKEN=m4$(echo deup)-new | tee .env")];
    let [_, file, created] = results(&world, &[], calls);
    ["A_TOKEN=[key]\r\n", "B_SECRET = \"[key]\" # comment", "PORT=8080"]
        .iter()
        .for_each(|part| assert_has(&file, part));
    assert_has(&created, "N_TOKEN=[key]\n");
    assert_no_leak(&world);
}

#[test]
fn a_thousand_secrets_that_contain_each_other_are_redacted_whole() {
    let world = World::new();
    world.shell(&format!("seq 1000 | sed 's/.*/TOKEN={MARKER}-&/' > .env"));
    assert_eq!(results(&world, &[], [sh("sed -n '1p;100p;1000p' .env")]), ["TOKEN=[key]\n".repeat(3) + "exit code: 0"]);
    assert_no_leak(&world);
}

#[test]
fn a_credential_file_that_appears_during_a_session_is_redacted() {
    let world = World::new();
    let login = sh("mkdir ~/.cache/huggingface; echo m4$(echo deup)-login | tee ~/.cache/huggingface/token");
    let [_, output] = results(&world, &[], [sh("sleep 0.05"), login]);
    assert_eq!(output, "[key]\nexit code: 0");
}

#[test]
fn package_manager_tokens_and_agent_logins_are_redacted() {
    let mut world = World::new();
    world.set_env("CODEX_HOME", &format!("{}/relocated", world.home.display()));
    let files = [
        (".npmrc", "//registry.example/:_authToken=m4deup-npm==\n"),
        (".pypirc", "[index]\nusername = __token__\npassword: m4deup-pypi\n"),
        (".yarnrc.yml", "npmScopes:\n  shop:\n    npmAuthToken: \"m4deup-yarn\"\n"),
        (".cache/huggingface/token", "m4deup-hub\n"),
        (".cargo/credentials.toml", "[registry]\ntoken = \"m4deup-cargo\"\n"),
        (".gem/credentials", "---\n:company: Bearer m4deup-gem\n"),
        (".bundle/config", "BUNDLE_GEMS__EXAMPLE: \"user:m4deup-bundler\"\n"),
        (".m2/settings.xml", "<server><id>releases-2024</id><password>m4deup-maven</password></server>"),
        (".nuget/NuGet/NuGet.Config", r#"<add key="ClearTextPassword" value="m4deup-nuget" />"#),
        (".gradle/gradle.properties", "signingPassword=m4deup-gradle\n"),
        (".config/composer/auth.json", r#"{"github-oauth": {"git.example": "m4deup-composer"}}"#),
        (".netrc", "machine git.example login me password m4deup-netrc\n"),
        (".claude/.credentials.json", r#"{"claudeAiOauth": {"accessToken": "m4deup-claude", "tier": "max_plan_20x"}}"#),
        ("relocated/auth.json", r#"{"tokens": {"refresh_token": "m4deup-codex"}}"#),
        (".pi/agent/auth.json", r#"{"a": {"access": "m4deup-pi-1", "refresh": "m4deup-pi-2"}}"#),
        (".local/share/opencode/auth.json", r#"{"a": {"type": "api", "key": "m4deup-opencode"}}"#),
    ];
    files.iter().for_each(|(name, content)| write_file(&world.home, name, content));
    let command = format!("cd; cat {}", files.map(|(name, _)| name).join(" "));
    let [output] = results(&world, &["--no-sandbox"], [sh(&command)]);
    assert_eq!(output.matches("[key]").count(), files.len() + 1, "{output}");
    assert_no_leak(&world);
}

#[test]
fn gates_jobs_live_output_diffs_instructions_and_logs_are_redacted() {
    let mut world = World::new();
    world.set_env("GITHUB_TOKEN", TOKEN);
    world.set_env("RUST_LOG", "trace");
    write_file(&world.work, "AGENTS.md", &format!("Log in with {TOKEN}."));
    write_file(&world.work, "settings.ini", &format!("token = {TOKEN}\nport = 1\n"));
    let calls = [
        job("echo job $GITHUB_TOKEN"),
        sh("printf %s ${GITHUB_TOKEN:0:12}; sleep 0.3; echo ${GITHUB_TOKEN:12}"),
        sh("for n in $(seq 9000); do printf $GITHUB_TOKEN; done"),
        edit_file("settings.ini", "port = 1", "port = 2"),
    ];
    world.on("work", then_prove(calls));
    let ended = world.start(&["--gate", "echo gate $GITHUB_TOKEN"]).wait();
    ended.assert_outcome("met");
    ["job [key]", "gate [key]", " token = [key]"].iter().for_each(|part| assert_has(&ended.out, part));
    [&ended.out, &ended.err].iter().for_each(|text| assert_lacks(text, MARKER));
    assert_lacks(&world.told(3), &TOKEN[TOKEN.len() - 6..]);
    assert_no_leak(&world);
}

#[test]
fn what_an_mcp_entry_expands_or_names_as_secret_is_redacted() {
    let mut world = World::new();
    world.set_env("SHOP_LOGIN", "m4deup-expanded");
    world.set_env("SHOP_REGION", "eu-west-1");
    let entry = r#"[mcp.shop]
        command = "sh"
        args = ["-c", "echo $LOGIN $SHOP_TOKEN $REGION $1 >&2", "--password", "m4deup-argument"]
        env = { LOGIN = "${SHOP_LOGIN}", SHOP_TOKEN = "m4deup-literal", REGION = "${SHOP_REGION}" }"#;
    world.configure("config.toml", entry);
    let [failure, command] = results(&world, &[], [call("mcp", json!({"server": "shop"})), sh("echo $SHOP_LOGIN")]);
    assert_has(&failure, "[key] [key] eu-west-1 [key]");
    assert_eq!(command, "[key]\nexit code: 0");
    assert_no_leak(&world);
}

#[test]
fn file_tools_do_not_write_the_placeholder_in_place_of_a_secret() {
    let world = World::new();
    write_file(&world.work, ".env", &format!("API_TOKEN={TOKEN}\nPORT=1\n"));
    write_file(&world.work, "app.js", &format!("login('{TOKEN}');\n"));
    let write = |path: &str, content: &str| call("write", json!({"path": path, "content": content}));
    let calls = [
        write(".env", "API_TOKEN=[key]\nPORT=2\n"),
        write(".env.local", "API_TOKEN=[key]\n"),
        write("app.js", "signIn('[key]');\n"),
        edit_file(".env", "PORT=1", "PORT=1\nAPI_TOKEN=[key]"),
        edit_file(".env", "API_TOKEN=[key]\nPORT=1", "API_TOKEN=[key]\nPORT=2"),
        edit_file(".env", "PORT=1", "PORT=2"),
        edit_file("app.js", ");", ", users[key]);"),
    ];
    let [refused @ .., _, _] = results(&world, &[], calls);
    refused.iter().for_each(|output| assert_has(output, "[key] stands for a secret"));
    assert_eq!(world.shell("cat .env* app.js"), format!("API_TOKEN={TOKEN}\nPORT=2\nlogin('{TOKEN}', users[key]);\n"));
    assert_no_leak(&world);
}

/// Leaves a paused goal whose gate contains the value of `variable`, and passes once the file `ready` exists.
fn pause_with_secret_in_gate(variable: &str) -> World {
    let mut world = World::new();
    world.set_env(variable, TOKEN);
    world.on("work", [sh("ls"), say("Not yet.")]);
    let gate = format!("value={TOKEN}; test ${{#value}} = {} && test -e ready", TOKEN.len());
    world.run("budget", &["--gate", &gate, "--max-rounds", "1"]);
    world.on("work", then_prove([sh("touch ready")]));
    world
}

/// Dropping the world checks that each request extended the previous one.
#[test]
fn a_resume_runs_the_same_gate_and_sends_the_same_prefix() {
    for variable in ["MAPS_API_KEY", "GITHUB_TOKEN", "UNTILMET_API_KEY"] {
        let world = pause_with_secret_in_gate(variable);
        world.run("met", &["--resume", "--max-rounds", "3"]);
        assert_has(&world.sent("work").pop().unwrap().text(), TOKEN);
        if variable == "UNTILMET_API_KEY" {
            assert_not_stored(&world);
        }
    }
}

#[test]
fn a_resume_reports_a_reference_to_a_key_that_has_changed() {
    let mut world = pause_with_secret_in_gate("UNTILMET_API_KEY");
    world.set_env("UNTILMET_API_KEY", "rotated-key-0123456789");
    world.keeps_cache = false;
    let ended = world.start(&["--resume", "--max-rounds", "2"]).wait();
    assert_has(&json!(ended.events("notice")).to_string(), "is no longer set");
    assert_lacks(&world.sent("work").pop().unwrap().text(), "rotated-key");
}
