//! Objects as they are written, and where.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use itertools::Itertools;
use serde_json::Value;

use crate::error::{Error, Place, Result};
use crate::manifest::{Document, Loaded};

/// Each holds a file's whole tree while it parses.
const MOST_THREADS: usize = 4;
/// That of the main thread, for which the limit on nesting is set.
const STACK: usize = 8 << 20;

/// Where an object is written.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub place: Option<Place>,
    /// The way to it from the document at `place`, for an item of a List. `None` if a program has made it.
    within: Option<Vec<String>>,
}

impl Origin {
    pub fn written(place: Option<Place>) -> Self {
        Self { place, within: Some(Vec::new()) }
    }

    /// Its fields have no place of their own.
    pub fn generated(place: Option<Place>) -> Self {
        Self { place, within: None }
    }

    /// This parses the file again, so it is for errors.
    pub fn of_field(&self, loaded: &Loaded, path: &[String]) -> Option<Place> {
        let (Some(place), Some(within)) = (&self.place, &self.within) else { return self.place.clone() };
        Some(loaded.place_in(place, &within.iter().chain(path).map(String::as_str).collect_vec()))
    }
}

/// The documents of the files that these patterns stand for. A file that several of them match counts once.
pub fn in_files(
    loaded: &Loaded,
    patterns: &[String],
    place_of: impl Fn(usize) -> Option<Place>,
) -> Result<Vec<Document>> {
    let listed = patterns.iter().enumerate().map(|(at, pattern)| {
        let files = loaded.repository.files(pattern).map_err(|error| error.at(place_of(at)))?;
        Ok(files.into_iter().map(move |file| (at, file)))
    });
    let files = Error::collect(listed)?.into_iter().flatten().unique_by(|(_, file)| file.clone()).collect_vec();
    let parsed = in_parallel(&files, |(_, file)| loaded.documents(file));
    let documents =
        parsed.into_iter().zip(&files).map(|(parsed, (at, _))| parsed.map_err(|error| error.at(place_of(*at))));
    Ok(Error::collect(documents)?.into_iter().flatten().collect())
}

/// Parsing is most of the time that an unchanged plan takes.
fn in_parallel<T: Sync, R: Send>(inputs: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take = || {
        let at = next.fetch_add(1, Ordering::Relaxed);
        inputs.get(at).map(|input| (at, work(input)))
    };
    let share = || std::iter::from_fn(take).collect_vec();
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(inputs.len());
    let mut done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().stack_size(STACK).spawn_scoped(scope, share).ok();
        let helpers = (1..threads).filter_map(spawn).collect_vec();
        let mut done = share();
        done.extend(helpers.into_iter().flat_map(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic))));
        done
    });
    done.sort_by_key(|(at, _)| *at);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Adds the object, or the items of a List. A custom kind's name may end in "List" too, so `items` decides.
pub fn flatten(mut value: Value, origin: Origin, into: &mut Vec<(Value, Origin)>) {
    let list_kind = value["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).map(str::to_owned);
    let is_list = value.get("items").is_some_and(|items| items.is_array() || items.is_null());
    let Some(item_kind) = list_kind.filter(|_| is_list) else { return into.push((value, origin)) };
    let Some(Value::Array(items)) = value.get_mut("items").map(Value::take) else { return };
    for (at, mut item) in items.into_iter().enumerate() {
        // The items of a typed list may leave out what the list says.
        if let Some(item) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
            item.entry("kind").or_insert_with(|| item_kind.clone().into());
            item.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
        }
        let within = origin.within.clone().map(|within| [within, vec!["items".into(), at.to_string()]].concat());
        flatten(item, Origin { place: origin.place.clone(), within }, into);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_are_known_by_their_items() {
        let list = json!({"kind": "List", "items": [
            {"apiVersion": "v1", "kind": "ConfigMapList", "items": [{}]},
            {"kind": "RoleList", "items": null},
            {"kind": "AllowList"},
            {"kind": "Basket", "items": [1]},
        ]});
        let mut objects = Vec::new();
        flatten(list, Origin::written(None), &mut objects);
        assert_eq!(objects.iter().map(|(value, _)| &value["kind"]).collect_vec(), ["ConfigMap", "AllowList", "Basket"]);
    }
}
