//! The only way to the terminal or a CI log, where some text would otherwise act as a command.

use std::io::Write;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use regex::Regex;
use serde_json::Value;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
pub(super) const RED: Style = AnsiColor::Red.on_default();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();
pub(super) const CYAN: Style = AnsiColor::Cyan.on_default();

/// Controls, and characters that show as nothing or reorder their neighbours.
static UNSEEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\x{FDD0}-\x{FDEF}]--[\n\t]]")
        .expect("a valid pattern")
});
/// The escape sequences of the styles above. None of them can hide or move text.
static STYLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\x1b\[(?:[012]|3[1-6])m").expect("a valid pattern"));

/// Writes whole lines. A reader that has gone, as after `| head`, is no failure.
pub fn stdout(text: &str) {
    anstream::stdout().lock().write_all(defuse(text).as_bytes()).ok();
}

pub fn stderr(text: &str) {
    anstream::stderr().lock().write_all(defuse(text).as_bytes()).ok();
}

/// Indented JSON that `stdout` has no need to change, so it parses to the same value.
pub fn json(value: &Value) -> String {
    let escape = |found: &regex::Captures| found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")).join("");
    UNSEEN.replace_all(&format!("{value:#}"), escape).replace("##[", "##\\u005b")
}

/// Spells out what cannot be seen. That also disarms terminal escapes and GitLab's section markers.
pub(super) fn visible(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.to_owned();
    }
    UNSEEN.replace_all(text, |found: &regex::Captures| found[0].escape_default().to_string()).into_owned()
}

pub fn one_line(text: &str) -> String {
    visible(text).replace('\n', "\\n")
}

pub(super) fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", visible(text))
}

pub(super) fn defuse(text: &str) -> String {
    text.split_terminator('\n').map(|line| defuse_line(line) + "\n").collect()
}

/// GitHub's runner obeys `::name::` at the start of a line, after any space, and `##[name]` anywhere.
fn defuse_line(line: &str) -> String {
    // Styles are stripped where there is no terminal, which could join the halves of a command.
    let bare = if line.contains('\x1b') { STYLE.replace_all(line, "") } else { line.into() };
    let starts_command = bare.trim_start().starts_with("::");
    if starts_command || bare.contains("##[") {
        let line = visible(&bare).replace("##[", "##\\[");
        return if starts_command { line.replacen("::", "\\::", 1) } else { line };
    }
    if bare.len() == line.len() {
        return visible(line);
    }
    STYLE.split(line).map(visible).interleave(STYLE.find_iter(line).map(|style| style.as_str().to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_acts_as_a_command() {
        for (text, expected) in [
            ("plain", "plain\n"),
            ("a\n\nb\n", "a\n\nb\n"),
            ("arn:aws:iam::1:role/x", "arn:aws:iam::1:role/x\n"),
            ("a\n \u{a0}::set-output name=a::b", "a\n \u{a0}\\::set-output name=a::b\n"),
            ("a ##[error]b", "a ##\\[error]b\n"),
            ("a\r::error::b", "a\\r::error::b\n"),
            ("\x1b[31m:\x1b[0m:error::b", "\\::error::b\n"),
            ("\x1b[31mred\x1b[0m \x1b[8mhidden", "\x1b[31mred\x1b[0m \\u{1b}[8mhidden\n"),
            ("section_start:1:a\r\x1b[0K", "section_start:1:a\\r\\u{1b}[0K\n"),
            ("a\u{202e}b\u{9b}", "a\\u{202e}b\\u{9b}\n"),
        ] {
            assert_eq!(defuse(text), expected, "{text:?}");
        }
    }

    #[test]
    fn json_passes_through_a_log_unchanged() {
        let value = serde_json::json!({"##[error]": ["\n::a::b", "\u{9b}\u{202e}\u{e0041}\x7f", "\\##[x"]});
        let logged = defuse(&json(&value));
        assert!(!logged.contains("##["));
        assert_eq!(serde_json::from_str::<Value>(&logged).unwrap(), value);
    }
}
