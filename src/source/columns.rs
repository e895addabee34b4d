//! Matching the files' columns by name, and finding a type that holds them all.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;

use super::keys::{Keys, key_name};
use super::shard::Shard;
use super::text::{Evidence, Stray, TextType};
use super::types::{table_type, widen};

/// Files that one scan can read.
#[derive(Debug)]
pub struct Group {
    /// Each with its number among the table's files.
    pub shards: Vec<(usize, Arc<Shard>)>,
    /// Where each of the table's columns comes from.
    pub origins: HashMap<usize, Origin>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Stored(usize),
    /// A `key=value` folder.
    Key,
    /// A Delta table got the column after the file was written.
    Unwritten,
}

#[derive(Debug)]
pub struct Column {
    /// From [`sql_names`].
    pub name: String,
    /// As the first file has it.
    pub spelling: String,
    pub data_type: DataType,
    pub stray: Option<Stray>,
    /// Whether no file stores it, so that its value is known without opening one.
    pub(super) is_key: bool,
    /// Why it cannot be used, if no type holds what its files have.
    pub(super) conflict: Option<String>,
    /// Of its cells in text files.
    evidence: Option<Evidence>,
}

impl Column {
    /// Whether its name stands in `sql` as a whole word.
    pub fn is_named_in(&self, sql: &str) -> bool {
        let (sql, name) = (fold_case(sql), fold_case(&self.name));
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        sql.match_indices(&name)
            .any(|(at, _)| !sql[..at].ends_with(is_in_word) && !sql[at + name.len()..].starts_with(is_in_word))
    }

    pub(super) fn text_type(&self) -> TextType {
        self.evidence.as_ref().map_or(TextType::Unknown, Evidence::text_type)
    }

    /// Whether the type rests on a sample, and the rest of a file could widen it.
    pub(super) fn is_guessed(&self) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| !evidence.complete) && self.text_type() != TextType::Text
    }
}

pub fn fold_case(name: &str) -> String {
    name.to_lowercase()
}

/// What SQL knows columns by: in lower case, as it reads an unquoted name, unless two would then be one.
pub fn sql_names(spellings: &[String]) -> Vec<String> {
    let alike = spellings.iter().map(|spelling| fold_case(spelling)).counts();
    let name = |spelling: &String| {
        Some(fold_case(spelling)).filter(|name| alike[name] == 1).unwrap_or_else(|| spelling.clone())
    };
    spellings.iter().map(name).collect()
}

/// Trims names, names the blank ones by their place, and numbers the repeats.
pub fn unique_names(mut names: Vec<String>) -> Vec<String> {
    for (place, name) in names.iter_mut().enumerate() {
        *name = if name.trim().is_empty() { format!("column{}", place + 1) } else { name.trim().to_owned() };
    }
    let mut uses: HashMap<String, usize> = names.iter().map(|name| (name.clone(), 0)).collect();
    for name in &mut names {
        let base = name.clone();
        while let Some(count) = uses.get_mut(&base) {
            *count += 1;
            if *count > 1 {
                *name = format!("{base}_{count}");
            }
            if *name == base || !uses.contains_key(name) {
                break;
            }
        }
    }
    names
}

pub fn match_columns(
    shards: impl Iterator<Item = (usize, Arc<Shard>)>,
    keys: &Keys,
    allows_missing: bool,
) -> (Vec<Group>, Vec<Column>) {
    let mut groups: Vec<Group> = Vec::new();
    for shard in shards {
        match groups.iter_mut().rfind(|group| group.shards[0].1.is_like(&shard.1)) {
            Some(group) => group.shards.push(shard),
            None => groups.push(Group { shards: vec![shard], origins: HashMap::new() }),
        }
    }
    let mut spellings = IndexMap::new();
    for Group { shards, origins } in &mut groups {
        for (name, spelling, origin) in own_columns(&shards[0].1) {
            let entry = spellings.entry(name);
            // A stored column counts before a key.
            origins.entry(entry.index()).or_insert(origin);
            entry.or_insert(spelling);
        }
    }
    let column = |(place, (name, spelling))| column(name, spelling, place, &groups, keys, allows_missing);
    let columns = spellings.into_iter().enumerate().map(column).collect();
    (groups, columns)
}

/// A file's columns: their names in SQL, their spellings and their origins.
fn own_columns(shard: &Shard) -> Vec<(String, String, Origin)> {
    let stored = shard.names();
    let keys = shard.key_names().map(|key| (key_name(key), key.trim().into(), Origin::Key));
    let Some(delta) = &shard.file.delta else {
        let stored = itertools::izip!(sql_names(&stored), stored, (0..).map(Origin::Stored));
        return stored.chain(keys).collect();
    };
    let places: HashMap<_, _> = stored.iter().map(|name| fold_case(name)).zip(0..).collect();
    let logged = delta.columns.iter().map(|column| {
        let origin = match places.get(&key_name(&column.stored_name)) {
            _ if delta.keys.iter().any(|(key, _)| *key == column.name) => Origin::Key,
            place => place.map_or(Origin::Unwritten, |&i| Origin::Stored(i)),
        };
        (key_name(&column.name), column.name.clone(), origin)
    });
    logged.chain(keys).collect()
}

fn column(name: String, spelling: String, place: usize, groups: &[Group], keys: &Keys, allows_missing: bool) -> Column {
    let (mut evidence, mut types, mut is_key) = (None::<(Evidence, &Shard)>, Vec::new(), true);
    for (Group { shards, .. }, &origin) in groups.iter().filter_map(|group| Some((group, group.origins.get(&place)?))) {
        let first = &*shards[0].1;
        is_key &= origin == Origin::Key;
        let logged =
            first.file.delta.iter().flat_map(|delta| delta.columns.iter()).find(|own| key_name(&own.name) == name);
        match (origin, logged) {
            (_, Some(logged)) => types.push((table_type(&logged.data_type), first)),
            (Origin::Stored(i), _) => {
                types.extend(first.column_type(i).map(|own| (own, first)));
                for text in shards.iter().filter_map(|(_, shard)| shard.text()) {
                    evidence.get_or_insert_with(|| (Evidence::of_nothing(true), first)).0.join(&text.evidence[i]);
                }
            }
            _ => types.push((keys.0[&name].values.data_type().clone(), first)),
        }
    }
    types.extend(evidence.as_ref().map(|(evidence, shard)| (evidence.text_type().data_type(), *shard)));

    let (mut widest, mut conflict) = (types[0].clone(), None);
    for (other, shard) in types {
        match widen(&widest.0, &other, allows_missing) {
            Some(wider) if wider != widest.0 => widest = (wider, shard),
            Some(_) => {}
            None => {
                let (first, second) = (widest.1.file.shown.display(), shard.file.shown.display());
                conflict = Some(format!(
                    "the column {spelling} is {} in {first} but {other} in {second}; write them alike",
                    widest.0
                ));
            }
        }
    }
    let evidence = evidence.map(|(evidence, _)| evidence);
    let stray = if is_key { keys.0[&name].stray.clone() } else { evidence.as_ref().and_then(Evidence::stray) };
    Column { name, spelling, data_type: widest.0, stray, is_key, conflict, evidence }
}
