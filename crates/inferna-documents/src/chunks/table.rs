//! Divides a Markdown table so that each chunk says what its columns are.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};

use super::Cutter;

/// How much of a column's name stands beside each value of a row that is written as a record.
const MAX_NAME_CHARS: usize = 60;

/// Where each table lies, from the start of its first line.
pub fn find(text: &str) -> Vec<Range<usize>> {
    // The parser pads each row to its header's width, so it is shown no row: a table is its first
    // two lines, and those that follow with a bar.
    let mut tables = Vec::new();
    for (event, block) in Parser::new_ext(text, Options::empty()).into_offset_iter() {
        if !matches!(event, Event::Start(Tag::Paragraph)) {
            continue;
        }
        let mut end = block.start;
        let mut previous = "";
        let mut open = None::<Range<usize>>;
        for line in text[block].split_inclusive('\n') {
            let start = end;
            end += line.len();
            match &mut open {
                Some(table) if line.contains('|') => table.end = end,
                Some(_) => tables.extend(open.take()),
                None if is_delimiter(line) && previous.contains('|') => {
                    open = Some(start - previous.len()..end);
                }
                None => {}
            }
            previous = line;
        }
        tables.extend(open);
    }
    tables
}

fn is_delimiter(line: &str) -> bool {
    line.contains('|') && line.contains('-') && line.chars().all(|c| "|-:> \t\r\n".contains(c))
}

fn cells(line: &str) -> Vec<&str> {
    let line = line.trim_start_matches(['>', ' ', '\t']).trim_end();
    let mut escaped = false;
    let is_bar = |c: char| !std::mem::replace(&mut escaped, c == '\\') && c == '|';
    let inside = line.strip_prefix('|').unwrap_or(line);
    inside.split_terminator(is_bar).map(str::trim).collect()
}

/// Rows go under a copy of the header. One that leaves it no room becomes `name: value` lines.
pub fn divide(table: &str, cutter: &Cutter<'_>) -> Vec<String> {
    let mut lines = table.lines().map(str::trim);
    let names = cells(lines.next().unwrap_or_default());
    // Padding and long rules would take tokens in every chunk.
    let tight = |cells: &[&str]| format!("| {} |", cells.join(" | "));
    let header = format!("{}\n|{}\n", tight(&names), "-|".repeat(names.len()));
    let is_short = 2 * cutter.size_of(&header) <= cutter.size;
    let mut chunks = Vec::new();
    let mut rows = String::new();
    let flush = |rows: &mut String, chunks: &mut Vec<String>| {
        chunks.extend(cutter.plain(&header, &std::mem::take(rows)));
    };
    for row in lines.skip(1).map(cells) {
        let line = tight(&row);
        if is_short && cutter.fits(&format!("{header}{line}")) {
            rows += &line;
            rows.push('\n');
            continue;
        }
        flush(&mut rows, &mut chunks);
        let mut record = String::new();
        for (column, value) in row.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            let name = names.get(column).copied().unwrap_or_default();
            record.extend(name.chars().take(MAX_NAME_CHARS));
            record += if name.is_empty() { "" } else { ": " };
            record += value;
            record.push('\n');
        }
        chunks.extend(cutter.plain("", &record));
    }
    flush(&mut rows, &mut chunks);
    if !chunks.iter().any(|chunk| chunk.starts_with(&header)) {
        chunks.splice(..0, cutter.plain("", &tight(&names)));
    }
    chunks
}
