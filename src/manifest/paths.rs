//! Makes the manifest's paths relative to the repository's top, and checks that they lead somewhere.

use super::places::Places;
use super::yaml::dotted;
use super::{Addon, Chart, Findings, Manifest, Permissions, Repository, Source, references};
use crate::error::{Error, Result};

pub fn resolve(manifest: &mut Manifest, repository: &Repository, findings: &mut Findings) {
    let mut resolver = Resolver { places: &manifest.places, repository, findings };
    for (name, role) in &mut manifest.roles {
        resolver.policy_files("roles", name, &mut role.permissions);
    }
    for (name, account) in &mut manifest.service_accounts {
        resolver.policy_files("serviceAccounts", &name.to_string(), &mut account.permissions);
    }
    for (name, addon) in &mut manifest.addons {
        if let Addon::On(settings) = addon {
            resolver.policy_files("addons", name, &mut settings.permissions);
        }
    }
    let indices = resolver.findings.indices(&["kubernetes"], manifest.kubernetes.len());
    for (index, entry) in indices.into_iter().zip(&mut manifest.kubernetes) {
        match &mut entry.source {
            Source::Files(paths) => resolver.each(&["kubernetes", &index, "files"], paths, files),
            Source::Kustomize(path) => resolver.one(&["kubernetes", &index, "kustomize"], path, kustomization),
            Source::Helm(helm) => {
                resolver.each(&["kubernetes", &index, "helm", "valuesFiles"], &mut helm.values_files, file);
                // If `repo` could not be read, a chart's name would pass for a path.
                let repo = ["kubernetes", &index, "helm", "repo"].map(str::to_owned);
                if matches!(helm.source(), Chart::Local(path) if !path.contains("://"))
                    && !resolver.findings.damaged.contains(repo.as_slice())
                {
                    resolver.one(&["kubernetes", &index, "helm", "chart"], &mut helm.chart, chart);
                }
            }
            Source::Objects(_) | Source::Patch(_) | Source::Secret(_) | Source::Certificate(_) => {}
        }
    }
}

type Check = fn(&Repository, &str) -> Result<()>;

struct Resolver<'a> {
    places: &'a Places,
    repository: &'a Repository,
    findings: &'a mut Findings,
}

impl Resolver<'_> {
    fn policy_files(&mut self, section: &str, name: &str, permissions: &mut Permissions) {
        self.each(&[section, name, "policyFiles"], &mut permissions.policy_files, file);
    }

    fn each(&mut self, list: &[&str], paths: &mut [String], check: Check) {
        for (index, path) in self.findings.indices(list, paths.len()).into_iter().zip(paths) {
            self.one(&[list, &[&index]].concat(), path, check);
        }
    }

    fn one(&mut self, field: &[&str], path: &mut String, check: Check) {
        let Some(mark) = self.places.node(field).map(|node| node.mark()) else { return };
        let joined = match path.as_str() {
            "" => Err(Error::new("the path is empty").help("for the manifest's own directory, write `.`")),
            path => self.repository.join(&mark.file.directory, path),
        };
        let checked = joined.and_then(|joined| {
            *path = joined;
            if references::is_unresolved(path) { Ok(()) } else { check(self.repository, path) }
        });
        if let Err(error) = checked {
            self.findings
                .problems
                .extend(error.about(format_args!("`{}`", dotted(field))).at(mark.place()).into_problems());
        }
    }
}

fn files(repository: &Repository, pattern: &str) -> Result<()> {
    repository.files(pattern).map(drop)
}

fn file(repository: &Repository, path: &str) -> Result<()> {
    repository.bytes(path).map(drop)
}

fn chart(repository: &Repository, path: &str) -> Result<()> {
    if let Err(error) = repository.tree(path) {
        let help = "name a chart's directory or archive, an oci:// address, or a chart's name together with `repo`";
        return match error.problems() {
            [problem] if !repository.exists(path) => Err(problem.clone().help(help).into()),
            _ => Err(error),
        };
    }
    if repository.is_directory(path) && !repository.exists(&format!("{path}/Chart.yaml")) {
        return Err(Error::new(format!("`{path}` has no Chart.yaml")).help("name the chart's own directory"));
    }
    Ok(())
}

fn kustomization(repository: &Repository, path: &str) -> Result<()> {
    repository.tree(path)?;
    let names = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
    if names.iter().any(|name| repository.exists(&format!("{path}/{name}"))) {
        return Ok(());
    }
    Err(Error::new(format!("`{path}` is not a directory with a kustomization.yaml"))
        .help("name that directory; plain objects go under `files`"))
}
