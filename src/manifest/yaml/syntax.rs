//! Names the cause of text that is not YAML, without quoting it.

use std::sync::Arc;

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::{File, Mark, Scalar};
use crate::error::Problem;
use crate::manifest::limits;

pub fn explain(error: &ScanError, file: &Arc<File>, text: &str) -> Problem {
    let mark = Mark { file: file.clone(), line: error.marker().line().max(1), column: error.marker().col() + 1 };
    if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<< ")) {
        let mark = Mark { line: index + 1, column: 1, ..mark };
        return mark.problem("the file has an unresolved merge conflict", "resolve it, and remove git's markers");
    }
    let line = line_of(text, &mark);
    let help = match error.kind() {
        ErrorKind::RecursionLimitExceeded => return too_deep(&mark),
        ErrorKind::TabNotAllowed
        | ErrorKind::TabInBlockIndentation
        | ErrorKind::TabAtBlockScalarStart
        | ErrorKind::TabInIndentation
        | ErrorKind::TabInPlainScalar => return tab(&mark, text),
        _ if line.starts_with("```") => {
            return mark.problem("the file holds a Markdown code fence", "remove the lines of backticks");
        }
        _ if has_bare_braces(line) => return bare_braces(&mark),
        _ if is_indented_with_tab(line) && !text.trim_start().starts_with(['{', '[']) => return tab(&mark, text),
        ErrorKind::UnexpectedCharacter { .. } => {
            return mark.problem("this is not valid YAML: no value may start with this character", QUOTE);
        }
        ErrorKind::UnknownAnchor => {
            "define the anchor above, in the same document; or quote a value that starts with `*`"
        }
        ErrorKind::MappingValueNotAllowed => "check this line's indentation, and quote a value that holds `: `",
        ErrorKind::UnknownQuotedScalarEscape | ErrorKind::InvalidQuotedScalarHexEscape => {
            "use single quotes, in which a backslash is only a backslash"
        }
        _ => "check the indentation, quotes and brackets on this line and those above it",
    };
    odd_space(&mark, text).unwrap_or_else(|| mark.problem(format!("this is not valid YAML: {}", error.info()), help))
}

/// Text from a web page or a chat brings spaces that YAML takes for letters, and the parser stumbles up to a line later.
fn odd_space(mark: &Mark, text: &str) -> Option<Problem> {
    (mark.line.saturating_sub(1).max(1)..=mark.line).find_map(|line| {
        let mark = Mark { line, ..mark.clone() };
        let index = line_of(text, &mark).chars().position(|c| c.is_whitespace() && !c.is_ascii())?;
        let message = "this is not valid YAML: a no-break or wide space stands where a plain one is needed";
        Some(Mark { column: index + 1, ..mark }.problem(message, "delete it, and type a space"))
    })
}

const QUOTE: &str = "put the value in quotes";

/// A map or a list where a key should be, which is how YAML reads `{{ … }}`.
pub fn complex_key(mark: &Mark, text: &str) -> Problem {
    if line_of(text, mark).contains("{{") {
        return bare_braces(&Mark { column: mark.column.saturating_sub(1).max(1), ..mark.clone() });
    }
    mark.problem("a key is a map or a list", "put the key in quotes")
}

pub fn duplicate_key(first: &Scalar, second: &Scalar) -> Problem {
    second.mark.problem(
        format!("duplicate key `{}`: it is already on line {}", second.text, first.mark.line),
        "keep one of the two; or, if a new document starts here, put a line of `---` before it",
    )
}

pub fn too_deep(mark: &Mark) -> Problem {
    mark.problem(format!("maps and lists are nested more than {} deep", limits::NESTING), "nest them less deeply")
}

fn is_indented_with_tab(line: &str) -> bool {
    line.trim_start_matches(' ').starts_with('\t')
}

fn tab(mark: &Mark, text: &str) -> Problem {
    // The parser points at the value that it was reading, which may be on a line above the tab.
    let mut lines = text.lines().zip(1..).skip(mark.line - 1);
    let line = lines.find(|(line, _)| is_indented_with_tab(line)).map_or(mark.line, |(_, number)| number);
    let mark = if line_of(text, mark).contains('\t') { mark.clone() } else { Mark { line, column: 1, ..mark.clone() } };
    mark.problem("a tab is used for indentation, which YAML does not allow", "indent with spaces")
}

fn bare_braces(mark: &Mark) -> Problem {
    mark.problem(
        "an unquoted `{{` starts a map in YAML, not an expression",
        "put the whole value in quotes, as in \"{{ vars.env }}\"; a file other than the manifest is a template only \
         if its name ends in `.hbs`",
    )
}

fn line_of<'a>(text: &'a str, mark: &Mark) -> &'a str {
    text.lines().nth(mark.line.saturating_sub(1)).unwrap_or_default()
}

fn has_bare_braces(line: &str) -> bool {
    let outside_quotes =
        |at: usize| ['"', '\''].iter().all(|quote| line[..at].matches(*quote).count().is_multiple_of(2));
    line.match_indices("{{").take(100).any(|(at, _)| outside_quotes(at))
}
