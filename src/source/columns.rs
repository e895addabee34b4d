//! Matching the files' columns by name, and finding a type that holds them all.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::binary::{binary_numeric_coercion, type_union_resolution};

use itertools::Itertools;

use super::shard::Shard;
use super::text::{Evidence, TextType};
use crate::functions::plain_type;

/// Files that one scan can read.
#[derive(Debug)]
pub struct Group {
    pub shards: Vec<Arc<Shard>>,
    /// Where each of the table's columns comes from.
    pub origins: HashMap<usize, Origin>,
}

#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Stored(usize),
    /// A `key=value` folder.
    Key(usize),
}

#[derive(Debug)]
pub struct Column {
    /// From [`sql_names`].
    pub name: String,
    /// As the first file has it.
    pub spelling: String,
    pub data_type: DataType,
    pub stray: Option<Stray>,
    /// Why it cannot be used, if no type holds what its files have.
    pub(super) conflict: Option<String>,
    /// Of its cells in text files and folder names.
    pub(super) evidence: Option<Evidence>,
}

/// Why a column of numbers is read as text.
#[derive(Clone, Debug)]
pub struct Stray {
    pub cause: String,
    pub has_fractions: bool,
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

pub fn match_columns(shards: &[Arc<Shard>]) -> (Vec<Group>, Vec<Column>) {
    let mut groups: Vec<Group> = Vec::new();
    for shard in shards {
        match groups.iter_mut().rfind(|group| group.shards[0].is_like(shard)) {
            Some(group) => group.shards.push(Arc::clone(shard)),
            None => groups.push(Group { shards: vec![Arc::clone(shard)], origins: HashMap::new() }),
        }
    }

    let (mut spellings, mut places) = (Vec::new(), HashMap::new());
    for Group { shards, origins } in &mut groups {
        let stored = shards[0].names();
        let stored = sql_names(&stored).into_iter().zip(stored).zip((0..).map(Origin::Stored));
        // Of folders with the same key the innermost counts, and a stored column before either.
        let keys = shards[0].key_names().map(|key| (fold_case(key.trim()), key.trim().to_owned()));
        for ((name, spelling), origin) in stored.chain(keys.zip((0..).map(Origin::Key))) {
            let place = *places.entry(name).or_insert_with_key(|name| {
                spellings.push((name.clone(), spelling));
                spellings.len() - 1
            });
            if !matches!(origins.get(&place), Some(Origin::Stored(_))) {
                origins.insert(place, origin);
            }
        }
    }
    let columns = spellings
        .into_iter()
        .enumerate()
        .map(|(place, (name, spelling))| column(name, spelling, place, &groups))
        .collect();
    (groups, columns)
}

fn column(name: String, spelling: String, place: usize, groups: &[Group]) -> Column {
    let (mut evidence, mut types) = (None::<(Evidence, &Shard)>, Vec::new());
    for (Group { shards, .. }, &origin) in groups.iter().filter_map(|group| Some((group, group.origins.get(&place)?))) {
        for shard in shards {
            let own = match (origin, shard.text(), shard.schema()) {
                (Origin::Key(i), ..) => &Evidence::of_key(&shard.file.keys[i].1, || shard.shown.display().to_string()),
                (Origin::Stored(i), Some(text), _) => &text.evidence[i],
                (Origin::Stored(i), None, schema) => {
                    types.extend(schema.map(|schema| (table_type(schema.field(i).data_type()), &**shard)));
                    break;
                }
            };
            evidence.get_or_insert_with(|| (Evidence::of_nothing(true), shard)).0.join(own);
        }
    }
    types.extend(evidence.as_ref().map(|(evidence, shard)| (evidence.text_type().data_type(), *shard)));

    let (mut widest, mut conflict) = (types[0].clone(), None);
    for (other, shard) in types {
        match widen(&widest.0, &other) {
            Some(wider) if wider != widest.0 => widest = (wider, shard),
            Some(_) => {}
            None => {
                let (first, second) = (widest.1.shown.display(), shard.shown.display());
                conflict = Some(format!(
                    "the column {spelling} is {} in {first} but {other} in {second}; write them alike",
                    widest.0
                ));
            }
        }
    }
    let evidence = evidence.map(|(evidence, _)| evidence);
    Column {
        name,
        spelling,
        data_type: widest.0,
        stray: evidence.as_ref().and_then(Evidence::stray),
        conflict,
        evidence,
    }
}

/// How a stored type is shown to SQL: categories as their values, and all text alike.
pub fn table_type(stored: &DataType) -> DataType {
    if plain_type(stored).is_string() { DataType::Utf8View } else { plain_type(stored).clone() }
}

fn widen(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::{Boolean, Float64, Null};
    match (a, b) {
        _ if a.equals_datatype(b) => Some(a.clone()),
        (Null, other) | (other, Null) => Some(other.clone()),
        (Boolean, other) | (other, Boolean) => other.is_numeric().then(|| other.clone()),
        // DataFusion would put integers into 32-bit floats, and doubles into decimals.
        _ if a.is_numeric() && b.is_numeric() && (a.is_floating() || b.is_floating()) => Some(Float64),
        _ if a.is_numeric() && b.is_numeric() => binary_numeric_coercion(a, b),
        _ if a.is_temporal() && b.is_temporal() => type_union_resolution(&[a.clone(), b.clone()]),
        _ => None,
    }
}
