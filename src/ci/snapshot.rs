//! A commit's files in a temporary directory, exactly as git has them.
//!
//! The commit's tree says what there is. Content is taken from wherever it is cheapest, and only if it hashes to the id
//! in the tree: a checkout may be of another commit, and an archive leaves out `export-ignore` files and rewrites
//! `export-subst` ones. A file that went missing would be planned as deletions.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use futures::{StreamExt, TryStreamExt};
use sha1::Digest as _;
use sha2::Digest as _;
use tempfile::TempDir;

use super::forge::{Entry, Forge};
use crate::error::{Doing, Error, Result};
use crate::manifest::Repository;

const LARGEST_FILE: u64 = 100 << 20;
const LARGEST_COMMIT: u64 = 2 << 30;
/// For more files than this, one archive is cheaper than a request each.
const FEW_BLOBS: usize = 20;
/// GitHub gives a repository's jobs 1,000 requests an hour.
const MOST_BLOBS: usize = 300;
const BLOBS_AT_ONCE: usize = 4;
const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// A commit's files, by path.
pub struct Tree(BTreeMap<String, Entry>);

impl Tree {
    pub fn new(entries: Vec<Entry>) -> Result<Self> {
        let unusable = |part: &str| matches!(part, "" | "." | "..") || part.eq_ignore_ascii_case(".git");
        match entries.iter().find(|entry| entry.path.split('/').any(unusable)) {
            Some(entry) => Err(Error::new(format!("the commit holds the path `{}`, which git forbids", entry.path))),
            None => Ok(Self(entries.into_iter().map(|entry| (entry.path.clone(), entry)).collect())),
        }
    }

    /// What was added, changed or deleted. A forge's own list of that is cut off in a large change.
    pub fn differences(&self, other: &Self) -> BTreeSet<Changed> {
        let differs = |entry: &&Entry| self.0.get(&entry.path) != other.0.get(&entry.path);
        self.0.values().chain(other.0.values()).filter(differs).map(Changed::from).collect()
    }

    pub fn submodules(&self) -> impl Iterator<Item = Changed> {
        self.0.values().filter(|entry| entry.mode == SUBMODULE).map(Changed::from)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Changed {
    pub path: String,
    /// To git a link or a submodule is one file, but it can stand for a whole directory.
    may_hold_files: bool,
}

impl From<&Entry> for Changed {
    fn from(entry: &Entry) -> Self {
        Self { path: entry.path.clone(), may_hold_files: [LINK, SUBMODULE].contains(&entry.mode.as_str()) }
    }
}

impl Changed {
    pub fn concerns(&self, repository: &Repository) -> bool {
        repository.concerns(&self.path)
            || self.may_hold_files && repository.concerns(&format!("{}/any.yaml", self.path))
    }
}

pub async fn snapshot(forge: &dyn Forge, commit: &str, tree: &Tree, checkout: &Path) -> Result<TempDir> {
    let mut writer = Writer::new(tree)?;
    for entry in tree.0.values() {
        if let Some(content) = writer.wanted.contains_key(entry.id.as_str()).then(|| read(&checkout.join(&entry.path)))
        {
            writer.offer(&entry.id, &content.unwrap_or_default())?;
        }
    }
    if writer.wanted.len() > FEW_BLOBS {
        let mut archive = tempfile::tempfile().cannot("make a temporary file")?;
        forge.archive(commit).await?.copy_to(&mut archive, LARGEST_COMMIT).await?;
        archive.rewind().cannot("read the commit's archive")?;
        unpack(archive, tree, &mut writer)?;
    }
    if writer.wanted.len() > MOST_BLOBS {
        return Err(Error::new(format!("{} files of commit {commit} are not in its archive", writer.wanted.len()))
            .help("check out the repository before this step, or mark fewer files `export-ignore`"));
    }
    let ids: Vec<_> = writer.wanted.keys().copied().collect();
    let download = |id| async move {
        let mut content = Vec::new();
        forge.blob(id).await?.copy_to(&mut content, LARGEST_FILE).await.map(|()| (id, content))
    };
    let mut blobs = futures::stream::iter(ids).map(download).buffer_unordered(BLOBS_AT_ONCE);
    while let Some((id, content)) = blobs.try_next().await? {
        writer.offer(id, &content)?;
    }
    match writer.wanted.values().flatten().next() {
        Some(entry) => {
            Err(Error::new(format!("the forge sent other content for `{}` than commit {commit} has", entry.path))
                .help("run the job again"))
        }
        None => Ok(writer.directory),
    }
}

/// Paths come from the tree alone, never from an archive.
struct Writer<'a> {
    directory: TempDir,
    /// The files that are still to be written, by the id of their content.
    wanted: BTreeMap<&'a str, Vec<&'a Entry>>,
    size: u64,
}

impl<'a> Writer<'a> {
    fn new(tree: &'a Tree) -> Result<Self> {
        let directory = TempDir::with_prefix("eks-deploy-").cannot("make a temporary directory")?;
        let mut wanted: BTreeMap<_, Vec<_>> = BTreeMap::new();
        // All directories exist before any link does, and nothing is overwritten, so no write goes through a link.
        for entry in tree.0.values() {
            let path = directory.path().join(&entry.path);
            let holder = if entry.mode == SUBMODULE { Some(path.as_path()) } else { path.parent() };
            holder.map_or(Ok(()), fs::create_dir_all).cannot(format!("make room for `{}`", entry.path))?;
            if entry.mode != SUBMODULE {
                wanted.entry(entry.id.as_str()).or_default().push(entry);
            }
        }
        Ok(Self { directory, wanted, size: 0 })
    }

    /// Writes every file with this id, if the content really has it.
    fn offer(&mut self, id: &str, content: &[u8]) -> Result<()> {
        if !self.wanted.contains_key(id) || !has_id(content, id) {
            return Ok(());
        }
        for entry in self.wanted.remove(id).unwrap_or_default() {
            self.size += content.len() as u64;
            if self.size > LARGEST_COMMIT {
                return Err(Error::new(format!("the commit's files take more than {} GiB", LARGEST_COMMIT >> 30))
                    .help("keep the manifest in a smaller repository"));
            }
            let path = self.directory.path().join(&entry.path);
            let written = match entry.mode.as_str() {
                LINK => std::os::unix::fs::symlink(OsStr::from_bytes(content), path),
                _ => File::create_new(path).and_then(|mut file| file.write_all(content)),
            };
            written.cannot(format!("write a copy of `{}`", entry.path))?;
        }
        Ok(())
    }
}

fn unpack(archive: impl Read, tree: &Tree, writer: &mut Writer) -> Result<()> {
    let what = "read the commit's archive";
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(archive).take(2 * LARGEST_COMMIT));
    for member in archive.entries().cannot(what)? {
        let member = member.cannot(what)?;
        let name = String::from_utf8_lossy(&member.path_bytes()).into_owned();
        let Some(entry) = name.split_once('/').and_then(|(_, path)| tree.0.get(path)) else { continue };
        let mut content = member.link_name_bytes().map(Vec::from).unwrap_or_default();
        member.take(LARGEST_FILE).read_to_end(&mut content).cannot(what)?;
        writer.offer(&entry.id, &content)?;
    }
    Ok(())
}

/// What git would store for a file or a link.
fn read(path: &Path) -> Option<Vec<u8>> {
    match path.symlink_metadata().ok()? {
        metadata if metadata.is_symlink() => Some(path.read_link().ok()?.into_os_string().into_vec()),
        metadata if metadata.is_file() && metadata.len() <= LARGEST_FILE => fs::read(path).ok(),
        _ => None,
    }
}

fn has_id(content: &[u8], id: &str) -> bool {
    let header = format!("blob {}\0", content.len());
    id == match id.len() {
        40 => hex::encode(sha1::Sha1::new_with_prefix(header).chain_update(content).finalize()),
        _ => hex::encode(sha2::Sha256::new_with_prefix(header).chain_update(content).finalize()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `git hash-object` of `hello\n`, and of `..`.
    const HELLO: &str = "ce013625030ba8dba906f756967f9e9ca394464a";
    const UP: &str = "a96aa0ea9d8c443416d31c3a85dbe928f120cc23";

    fn tree(entries: &[(&str, &str, &str)]) -> Result<Tree> {
        let entry =
            |&(path, mode, id): &(&str, &str, &str)| Entry { path: path.into(), mode: mode.into(), id: id.into() };
        Tree::new(entries.iter().map(entry).collect())
    }

    #[test]
    fn only_content_with_the_right_id_is_written() {
        let tree = tree(&[("a/one", "100644", HELLO), ("two", "100755", HELLO)]).unwrap();
        let mut writer = Writer::new(&tree).unwrap();
        writer.offer(HELLO, b"rewritten\n").unwrap();
        assert!(!writer.directory.path().join("two").exists());
        writer.offer(HELLO, b"hello\n").unwrap();
        assert_eq!(fs::read(writer.directory.path().join("a/one")).unwrap(), b"hello\n");
        assert!(writer.wanted.is_empty());
    }

    #[test]
    fn no_path_leads_out_of_the_snapshot() {
        for path in ["../a", "/a", "a/./b", ".GIT/config"] {
            assert!(tree(&[(path, "100644", HELLO)]).is_err(), "{path}");
        }
        let tree = tree(&[("a", LINK, UP), ("a/b", "100644", HELLO)]).unwrap();
        assert!(Writer::new(&tree).unwrap().offer(UP, b"..").is_err());
    }
}
