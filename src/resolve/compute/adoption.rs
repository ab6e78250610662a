//! A managed group with a fixed `name` cannot be replaced, so the immutable fields that it leaves out stay as they are.

use super::groups::Subject;
use crate::error::Result;
use crate::manifest::{Image, LaunchTemplate, NodeGroup, Subnets, Volume};
use crate::model::Claim;
use crate::model::compute::image::{CUSTOM, os_of};
use crate::model::compute::managed::LiveNodeGroup;
use crate::model::compute::{GroupFacts, Launch, Live, template};

/// The fields that take effect only through a launch template of ours.
const TEMPLATE_FIELDS: [&str; 10] = [
    "metadataHops",
    "securityGroups",
    "ingress",
    "egress",
    "detailedMonitoring",
    "efa",
    "kubeletFlags",
    "osConfig",
    "userData",
    "tagSpecifications",
];

/// Fills `group` in from its live namesake. Someone else's launch template becomes `group.launch_template`.
pub fn inherit(subject: Subject<'_>, group: &mut NodeGroup, namesake: &LiveNodeGroup, live: &Live) -> Result<Launch> {
    let (owner, fixed) = (&subject.site.owner, &namesake.fixed);
    if !subject.wrote("instanceTypes") && !fixed.instance_types.is_empty() {
        group.instance_types.clone_from(&fixed.instance_types);
    }
    if !subject.wrote("spot") {
        group.spot = fixed.spot;
    }
    if !subject.wrote("os") {
        group.os = os_of(&fixed.ami_type).unwrap_or(group.os);
    }
    group.subnets.get_or_insert_with(|| Subnets::Named(fixed.subnets.iter().cloned().collect()));
    // A role or a template of ours must stay wanted, or it would be deleted from under the group.
    if group.role.is_none() && !fixed.role_arn.contains(&owner.iam_path()) {
        if subject.wrote("policies") {
            let message =
                format!("`{}` has the role {}, which this manifest did not create", namesake.name, fixed.role_arn);
            return Err(subject.refuse("policies", message, "attach the policies to that role yourself"));
        }
        group.role = Some(fixed.role_arn.clone());
    }

    let our_name = template::name_for(owner, subject.key, group.kind);
    let is_ours = |id: &str| {
        live.templates.iter().any(|it| it.id == id && (it.name == our_name || owner.claim(&it.tags) == Claim::Ours))
    };
    let theirs = match &namesake.software.template {
        _ if group.launch_template.is_some() => return Ok(Launch::Ours),
        Some(template) if is_ours(&template.id) => return Ok(Launch::Ours),
        theirs => theirs,
    };
    let sized_only = group.volume == Volume { size: group.volume.size, ..Volume::default() };
    let also = [
        ("image", matches!(group.image, Some(Image::Ami(_)))),
        ("volume", if theirs.is_some() { subject.wrote("volume") } else { !sized_only }),
        ("sshKey", theirs.is_some() && group.ssh_key.is_some()),
    ];
    let fields = TEMPLATE_FIELDS.map(|field| (field, subject.wrote(field)));
    if let Some((field, _)) = fields.into_iter().chain(also).find(|(_, written)| *written) {
        let message = format!(
            "`{field}` needs a launch template of this manifest's, and EKS cannot give `{}` one",
            namesake.name
        );
        return Err(subject.refuse(field, message, "remove the field, or remove `name` to have the group replaced"));
    }
    let Some(theirs) = theirs else {
        group.volume.size = group.volume.size.or(fixed.disk_size.map(i32::unsigned_abs));
        group.ssh_key = group.ssh_key.take().or_else(|| fixed.ssh_key.clone());
        return Ok(Launch::Bare);
    };
    let version = theirs.version.parse().unwrap_or_default();
    group.launch_template = Some(LaunchTemplate { id: theirs.id.clone(), version });
    Ok(Launch::Ours)
}

/// The live group's `amiType`, if the manifest has no word against it: a FIPS image, say, or no GPU drivers.
pub fn kept_ami_type(facts: &GroupFacts, namesake: &LiveNodeGroup) -> Option<String> {
    let live = &namesake.fixed.ami_type;
    let same_os = os_of(live).map_or(facts.group.os == NodeGroup::default().os, |os| os == facts.group.os);
    (same_os && live != CUSTOM && *live != facts.flavor().ami_type()).then(|| live.clone())
}
