//! No input makes the loader panic, and each refusal says where.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::*;
use crate::manifest::parse_vars;

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "\n", "\n  ", "\t", " ", ": ", "- ", ",", "? ", "[", "]", "{", "}", "\"", "'", "#", "|", ">", "\\", "---\n", "...\n",
    "&a ", "*a", "<<: ", "!!binary ", "!", "null", "~", "..", "/", "*", "=", "0", "-1", "4294967296", "1e999", ".nan",
    "é", "日", "😀", "\u{FEFF}", "\u{FDD0}", "\0", "\r", "{{", "}}", "{{ vars.env }}", "{{ aws.region }}",
    "{{ roles.[a.b].arn }}", "{{#if vars.env}}", "{{#each vars}}", "{{else}}", "{{/if}}", "{{/each}}", "{{../../a}}",
    "{{lookup vars 1}}", "{{{{raw}}}}", "(", ")", "@key", "\"\"", "[]", "{}",
];

const TEMPLATE: &str = "{{#if (eq vars.env \"a\")}}\na: {{ aws.region }}\n{{else}}\n\
                        {{#each vars as |v k|}}\n{{k}}: \"{{v}}\"\n{{/each}}\n{{/if}}\n";

/// Each edit replaces a few characters with a piece.
fn edit(text: &str, edits: &[(Index, usize, &str)]) -> String {
    let mut text = text.to_owned();
    for (at, length, piece) in edits {
        let start = text.floor_char_boundary(at.index(text.len() + 1));
        text.replace_range(start..text.ceil_char_boundary(start + length), piece);
    }
    text
}

#[test]
fn no_input_panics() {
    let example = |name: &str| {
        let text = fs::read_to_string(project(&format!("tests/manifests/{name}.yaml"))).unwrap();
        let lines = text.lines().filter(|line| !line.starts_with("extends"));
        lines.map(|line| format!("{}\n", line.split('#').next().unwrap().trim_end())).collect::<String>()
    };
    let samples = ["reference", "platform", "windows", "private"].map(example);
    let checkout = Checkout::new(&[("k8s/web.yaml", "")]);
    let sound = checkout.with("vars: {env: prod}").unwrap();

    let edits = prop::collection::vec((any::<Index>(), 0..6_usize, select(PIECES)), 1..4);
    let inputs = (select(samples.to_vec()), edits, prop::collection::vec(any::<u8>(), 0..40));
    let cases = Config::default().cases.max(600);
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&inputs, |(sample, edits, noise)| {
        let edited = [edit(&sample, &edits), edit(TEMPLATE, &edits), edit("", &edits)];
        for bytes in edited.map(String::into_bytes).into_iter().chain([noise]) {
            checkout.write("input.yaml", &bytes);
            checkout.write("input.hbs", &bytes);
            drop(parse_vars(&String::from_utf8_lossy(&bytes)));
            let errors = [checkout.load("input.yaml").err(), sound.documents("input.hbs").err()];
            for problem in errors.into_iter().flatten().flat_map(|error| error.into_problems()) {
                prop_assert!(problem.place.is_some() && problem.help.is_some(), "{}", problem);
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
