//! Tests shell completions and coloured output.

use std::{fs::File, io::Read};

use nix::pty::openpty;

use crate::support::Sandbox;

#[test]
fn bash_completes_commands_and_values_and_other_shells_have_scripts() {
    let sandbox = Sandbox::new();
    let script = r#"source <(streamgate completions bash)
        offer() { COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _streamgate "$1" "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[*]}"; }
        offer streamgate val; offer streamgate run --target v"#;
    let ran = sandbox.finished(sandbox.shell("", script).output().unwrap());
    assert_eq!(ran.stdout, "validate\nvirtual\n", "{}", ran.stderr);
    for shell in ["zsh", "fish"] {
        sandbox.run_exactly(&format!("completions {shell}")).expect(0, &["sweep", "rccl"]);
    }
}

/// Whether `text` has a colour escape. The progress bar's cursor escapes do not end in `m`.
fn has_colour(text: &str) -> bool {
    text.split('\x1b')
        .skip(1)
        .any(|escape| escape.chars().find(char::is_ascii_alphabetic) == Some('m'))
}

#[test]
fn only_a_terminal_gets_colour_and_no_color_turns_it_off() {
    let sandbox = Sandbox::new();
    let on_terminal = |line: &str, no_color: &str| {
        let terminal = openpty(None, None).unwrap();
        let mut command = sandbox.on_sim(line);
        command.env("TERM", "xterm").env("NO_COLOR", no_color).env_remove("CI");
        command.stdout(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
        let mut child = command.spawn().unwrap();
        drop(command);
        let mut shown = Vec::new();
        // Reading a terminal ends with an error once its other side is closed.
        let _ = File::from(terminal.master).read_to_end(&mut shown);
        child.wait().unwrap();
        String::from_utf8(shown).unwrap()
    };
    for line in ["run dangling", "run --help", "run --no-such-option"] {
        assert!(has_colour(&on_terminal(line, "")), "{line}");
        let plain = on_terminal(line, "1");
        assert!(plain.len() > 50 && !has_colour(&plain), "{plain}");
        let piped = sandbox.run(line);
        assert!(!(piped.stdout + &piped.stderr).contains('\x1b'));
    }
}
