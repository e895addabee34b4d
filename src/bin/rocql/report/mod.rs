//! `rocql report`: one page of validation results, each with the SQL that gave it.

mod page;
mod sections;
mod study;

use self::page::Page;
use self::study::Study;
use crate::arguments::{ReportArguments, Table};
use crate::engine::Engine;
use crate::failure::{self, Result};
use crate::output::{Destination, Format};

pub fn write(arguments: &ReportArguments) -> Result<()> {
    let mut destination = Destination::file(&arguments.output)?;
    let engine = Engine::start(&arguments.session)?;
    let tables: Vec<_> = arguments.file.iter().map(|path| Table { name: "preds".into(), path: path.clone() }).collect();
    engine.load(&tables, arguments.session.demo)?;

    let mut study = Study::new(&engine, arguments)?;
    let mut page = Page::default();
    let ranges = sections::data(&mut study, &mut page)?;
    if sections::overall(&study, &mut page)? {
        sections::segments(&study, &mut page)?;
        sections::comparisons(&study, &mut page)?;
        sections::curves(&study, &mut page)?;
        sections::deciles(&study, &mut page)?;
        sections::cutoffs(&study, arguments.cutoff, &mut page)?;
    }
    sections::calibration(&study, &ranges, &mut page)?;

    destination.begin_result(Format::Table)?;
    destination.write(page.finish(&study.source).as_bytes())?;
    destination.finish()?;
    failure::note(format_args!("Saved {}", arguments.output.display()));
    Ok(())
}
