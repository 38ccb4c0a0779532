//! An HTML table as a Markdown one, in which each row has all of its values under their own columns.

use std::collections::{BTreeMap, BTreeSet};

use inferna_core::{Error, Result};
use markup5ever_rcdom::Handle;

use super::dom::{attribute, children, contains, is_heading, line, tag};

/// How much of a merged cell's text stands in each other place that it covers.
const MAX_REPEATED_CHARS: usize = 60;
/// How many places a table may have for each cell, beyond those that any table may have.
const PLACES_PER_CELL: usize = 8;
const FREE_PLACES: usize = 64;
/// A longer cell with a table or a heading in it may be the body of a page.
const MAX_DATA_BYTES: usize = 300;
const MAX_HEADER_ROWS: usize = 4;

struct Cell {
    node: Handle,
    text: String,
    is_header: bool,
    columns: usize,
    /// One past its last row.
    end: usize,
}

pub struct Table {
    captions: Vec<String>,
    cells: Vec<Cell>,
    /// Each row's own cells, as indices.
    rows: Vec<Vec<usize>>,
}

impl Table {
    pub fn new(node: &Handle) -> Self {
        let mut table = Self {
            captions: Vec::new(),
            cells: Vec::new(),
            rows: Vec::new(),
        };
        let mut groups = children(node);
        groups.sort_by_key(|group| tag(group) == "tfoot");
        for group in groups {
            if tag(&group) == "caption" {
                table.captions.push(line(&group));
                continue;
            }
            let mut rows = children(&group);
            rows.retain(|row| tag(row) == "tr");
            let last = table.rows.len() + rows.len();
            for row in rows {
                let (at, first) = (table.rows.len(), table.cells.len());
                for node in children(&row) {
                    if !matches!(tag(&node), "td" | "th") {
                        continue;
                    }
                    let span = |name| attribute(&node, name)?.trim().parse::<u16>().ok();
                    table.cells.push(Cell {
                        text: line(&node).replace('|', r"\|"),
                        is_header: tag(&node) == "th" || tag(&group) == "thead",
                        columns: span("colspan").unwrap_or(1).max(1).into(),
                        end: match span("rowspan").unwrap_or(1) {
                            0 => last,
                            rows => last.min(at + usize::from(rows)),
                        },
                        node,
                    });
                }
                table.rows.push((first..table.cells.len()).collect());
            }
        }
        table
    }

    /// Whether it only arranges a page: it has one column, or one cell holds most of a document.
    pub fn is_layout(&self) -> bool {
        let total: usize = self.cells.iter().map(|cell| cell.text.len()).sum();
        let is_block = |tag: &str| tag == "table" || is_heading(tag);
        let holds_page = |cell: &Cell| {
            let is_large = self.rows.len() < 2 || cell.text.len() > MAX_DATA_BYTES;
            is_large && 2 * cell.text.len() > total && contains(&cell.node, &is_block)
        };
        self.rows.iter().all(|row| row.len() < 2)
            || (self.cells.iter().any(holds_page) && !self.cells.iter().any(|cell| cell.is_header))
    }

    /// For each row, the cell in each column. A column in which no cell starts is left out.
    fn grid(&self) -> Result<Vec<Vec<Option<usize>>>> {
        let mut places = FREE_PLACES + PLACES_PER_CELL * (self.cells.len() + self.rows.len());
        let mut spend = |count: usize| {
            places = places.checked_sub(count).ok_or_else(|| {
                let limit = format!("the limit of {PLACES_PER_CELL} places for each cell");
                Error::argument("table", format!("its merged cells cover more than {limit}"))
            })?;
            Ok::<_, Error>(())
        };
        let mut placed = Vec::new();
        let mut open = BTreeMap::<usize, usize>::new();
        let mut starts = BTreeSet::new();
        for (at, row) in self.rows.iter().enumerate() {
            open.retain(|_, &mut cell| self.cells[cell].end > at);
            spend(open.len())?;
            let mut column = 0;
            for &cell in row {
                while let Some(end) = (open.range(..=column).next_back())
                    .map(|(start, &other)| start + self.cells[other].columns)
                    .filter(|&end| end > column)
                {
                    column = end;
                }
                open.insert(column, cell);
                starts.insert(column);
            }
            placed.push(Vec::from_iter(open.clone()));
        }
        let starts = Vec::from_iter(starts);
        let rank = |column: usize| starts.partition_point(|&start| start < column);
        let mut grid = Vec::new();
        for cells in placed {
            let mut row = Vec::new();
            for (start, cell) in cells {
                row.resize(rank(start), None);
                let end = rank(start + self.cells[cell].columns);
                // A cell across the whole table is a title, and belongs to no column.
                let is_title = start == 0 && end == starts.len();
                row.resize(if is_title { 1 } else { end }, Some(cell));
            }
            spend(row.len())?;
            grid.push(row);
        }
        Ok(grid)
    }

    /// How many rows name the columns. Where none is marked, the first does.
    fn header_rows(&self, rows: &[Vec<Option<usize>>]) -> usize {
        let cells = |at: usize| rows[at].iter().flatten().map(|&cell| &self.cells[cell]);
        let is_marked = |&at: &usize| cells(at).all(|cell| cell.is_header || cell.text.is_empty());
        let most = MAX_HEADER_ROWS.min(rows.len() - 1).max(1);
        let mut count = (0..most).take_while(is_marked).count();
        if count == 0 && cells(0).any(|cell| cell.is_header) {
            // Its names are down the side, unless only its corner is unmarked.
            return usize::from(cells(0).skip(1).all(|cell| cell.is_header));
        }
        // A name for several rows may have a row of the markup to itself.
        let heads_rows = |at: usize| {
            let own = |column: &usize| rows[at].get(*column) != rows[at - 1].get(*column);
            let spans = |column: usize| {
                rows[at][column].is_some() && rows[at + 1].get(column) == rows[at].get(column)
            };
            (0..rows[at].len()).filter(own).any(spans)
        };
        while count > 1 && heads_rows(count - 1) {
            count -= 1;
        }
        count = count.max(1);
        while count < most && self.divides(&rows[count - 1], &rows[count]) {
            count += 1;
        }
        count
    }

    /// Whether a row names the columns of the groups above it, and has nothing under other names.
    fn divides(&self, above: &[Option<usize>], below: &[Option<usize>]) -> bool {
        let named = |row: &[Option<usize>], column: usize| {
            (*row.get(column)?).filter(|&cell| !self.cells[cell].text.is_empty())
        };
        let mut added = (0..above.len())
            .filter(|&column| {
                let (name, under) = (named(above, column), named(below, column));
                name.is_some() && under.is_some() && name != under
            })
            .peekable();
        let is_grouped = |column: usize| {
            [column.wrapping_sub(1), column + 1].iter().any(|&next| {
                above.get(next) == above.get(column) && below.get(next) != below.get(column)
            })
        };
        added.peek().is_some() && added.all(is_grouped)
    }

    pub fn markdown(&self) -> Result<String> {
        let mut rows = self.grid()?;
        let has_text = |&cell: &usize| !self.cells[cell].text.is_empty();
        rows.retain(|row| row.iter().flatten().any(has_text));
        let mut seen = vec![false; self.cells.len()];
        let mut text = |cell: usize| {
            let whole = self.cells[cell].text.as_str();
            match whole.char_indices().nth(MAX_REPEATED_CHARS) {
                Some((cut, _)) if std::mem::replace(&mut seen[cell], true) => {
                    format!("{}…", &whole[..cut])
                }
                _ => whole.to_owned(),
            }
        };
        let titles = rows.iter().take_while(|row| row.len() == 1).count();
        let mut blocks = self.captions.clone();
        blocks.extend(rows.drain(..titles).flatten().flatten().map(&mut text));
        if let Some(width) = rows.iter().map(Vec::len).max() {
            let (header, body) = rows.split_at(self.header_rows(&rows));
            let names = (0..width).map(|column| {
                let mut cells = Vec::from_iter(header.iter().filter_map(|row| *row.get(column)?));
                cells.retain(has_text);
                cells.dedup();
                Vec::from_iter(cells.into_iter().map(&mut text)).join(" / ")
            });
            let bars = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
            let mut lines = vec![bars(names.collect()), format!("|{}", "-|".repeat(width))];
            for row in body {
                let cells = row
                    .iter()
                    .map(|cell| cell.map(&mut text).unwrap_or_default());
                lines.push(bars(cells.collect()));
            }
            blocks.push(lines.join("\n"));
        }
        Ok(blocks.join("\n\n"))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use crate::html_to_markdown;

    fn table(rows: &str) -> String {
        html_to_markdown(&format!("<table>{rows}</table>")).unwrap()
    }

    #[test]
    fn each_value_stays_under_its_names() {
        for (rows, wanted) in [
            (
                "<tr><th>Item<th>2023<tr><th>Sales<td>2|1",
                "| Item | 2023 |\n|-|-|\n| Sales | 2\\|1 |",
            ),
            (
                "<tr><td>Year<td>Month<tr><td rowspan=2>2025<td>Jan<tr><td>Feb",
                "| Year | Month |\n|-|-|\n| 2025 | Jan |\n| 2025 | Feb |",
            ),
            (
                "<tr><td colspan=99>Title<tr><td rowspan=2>Town<td colspan=2>Rain\
                 <tr><td>May<td>June<tr><td>Ayr<td>4<td><ul><li>5<li>6</ul>",
                "Title\n\n| Town | Rain / May | Rain / June |\n|-|-|-|\n| Ayr | 4 | 5; 6 |",
            ),
            (
                "<tr><td colspan=2>Name<td>Age<tr><td>Ann<td>Lee<td>30<tr><td>Bo<td>Li<td>4",
                "| Name | Name | Age |\n|-|-|-|\n| Ann | Lee | 30 |\n| Bo | Li | 4 |",
            ),
            (
                "<tr><th>Year<th>Sum<tr><th rowspan=3>2025<tr><td>1<tr><td>2",
                "| Year | Sum |\n|-|-|\n| 2025 |\n| 2025 | 1 |\n| 2025 | 2 |",
            ),
            (
                "<caption>Ann</caption><tr><th>Born<td>1990<tr><th>Town<td>Ayr",
                "Ann\n\n|  |  |\n|-|-|\n| Born | 1990 |\n| Town | Ayr |",
            ),
            (
                "<tr><td>Menu<td><h1>Page</h1><table><tr><td>a<td>b<tr><td>1<td>2</table>",
                "Menu\n\n# Page\n\n| a | b |\n|-|-|\n| 1 | 2 |",
            ),
        ] {
            assert_eq!(table(rows), wanted);
        }
    }

    #[test]
    fn merged_cells_cannot_multiply_a_page() {
        let rows = format!(
            "<tr>{}{}",
            "<td rowspan=0>a".repeat(900),
            "<tr>".repeat(900)
        );
        let refusal = html_to_markdown(&format!("<table>{rows}")).unwrap_err();
        assert!(refusal.to_string().contains("limit of 8 places"));
        let rows = format!("<tr><td>a<td>b<tr><td rowspan=0>{}", "word ".repeat(9000));
        assert!(table(&(rows + &"<tr><td>x".repeat(1000))).len() < 150_000);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_cell_is_lost(rows in prop::collection::vec(prop::collection::vec((any::<bool>(), 0..4, 0..4), 0..5), 0..6)) {
            let mut page = String::new();
            let mut count = 0;
            for row in rows {
                page += "<tr>";
                for (is_header, rows, columns) in row {
                    let tag = if is_header { "th" } else { "td" };
                    page += &format!("<{tag} rowspan={rows} colspan={columns}>c{count}x");
                    count += 1;
                }
            }
            let found = table(&page);
            for cell in 0..count {
                prop_assert!(found.contains(&format!("c{cell}x")), "{page}\n{found}");
            }
        }
    }
}
