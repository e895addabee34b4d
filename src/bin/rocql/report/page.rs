//! The report's HTML. All text enters through [`escape`].

use std::fmt::Write;

use itertools::Itertools;
use rocql::datafusion::arrow::array::RecordBatch;
use rocql::output::Cells;
use rocql::output::html::{self, escape};
use rocql::output::plot::{Panel, svg};

use crate::failure::Result;

const DIGITS: usize = 4;
const MAX_ROWS: usize = 1000;

#[derive(Default)]
pub struct Page {
    findings: Vec<String>,
    body: String,
}

impl Page {
    /// Something that a reviewer should not miss. It goes at the top.
    pub fn finding(&mut self, text: &str) {
        self.findings.push(format!("<li>{}</li>", escape(text)));
    }

    /// A finding that names the first few of `subjects`, if there are any.
    pub fn finding_about(&mut self, text: &str, subjects: &[&str]) {
        const NAMED: usize = 8;
        let more = if subjects.len() > NAMED { format!(" and {} more", subjects.len() - NAMED) } else { String::new() };
        if !subjects.is_empty() {
            self.finding(&format!("{text}: {}{more}.", subjects.iter().take(NAMED).join(", ")));
        }
    }

    fn element(&mut self, tag: &str, text: &str) {
        _ = writeln!(self.body, "<{tag}>{}</{tag}>", escape(text));
    }

    pub fn heading(&mut self, text: &str) {
        self.element("h2", text);
    }

    pub fn subheading(&mut self, text: &str) {
        self.element("h3", text);
    }

    pub fn paragraph(&mut self, text: &str) {
        self.element("p", text);
    }

    /// A flat table. Its `remarks`, if any, are one for each row.
    pub fn table(&mut self, table: &RecordBatch, remarks: &[String]) -> Result<()> {
        let shown = table.slice(0, table.num_rows().min(MAX_ROWS));
        let mut cells = Cells::of(shown.schema_ref(), [&shown], Some(DIGITS))?;
        if remarks.iter().any(|remark| !remark.is_empty()) {
            cells.names.push("remark".into());
            cells.numeric.push(false);
            cells.rows.iter_mut().zip(remarks).for_each(|(row, remark)| row.push(Some(remark.clone())));
        }
        let is_flagged = |row: usize| remarks.get(row).is_some_and(|remark| !remark.is_empty());
        _ = writeln!(self.body, "<div class=table tabindex=0>{}</div>", html::table(&cells, "–", is_flagged));
        if shown.num_rows() < table.num_rows() {
            self.paragraph(&format!(
                "The first {MAX_ROWS} of {} rows are shown; the SQL gives them all.",
                table.num_rows()
            ));
        }
        Ok(())
    }

    /// Each panel is a picture of its own, so that they stack on a narrow screen.
    pub fn panels(&mut self, panels: &[Panel]) -> Result<()> {
        let pictures = panels.chunks(1).map(|panel| svg(panel, None)).collect::<std::result::Result<String, _>>()?;
        _ = writeln!(self.body, "<div class=plots>{pictures}</div>");
        Ok(())
    }

    pub fn sql(&mut self, queries: &[String]) {
        _ = writeln!(
            self.body,
            "<details><summary>SQL</summary><pre>{};</pre></details>",
            escape(&queries.join(";\n\n"))
        );
    }

    pub fn finish(self, source: &str) -> String {
        let findings = if self.findings.is_empty() {
            String::new()
        } else {
            format!("<aside><h2>To look into</h2><ul>{}</ul></aside>", self.findings.concat())
        };
        let (source, body, version) = (escape(source), self.body, env!("CARGO_PKG_VERSION"));
        format!(
            include_str!("page.html"),
            style = include_str!("page.css"),
            source = source,
            findings = findings,
            body = body,
            version = version
        )
    }
}
