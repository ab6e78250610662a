//! Reads node groups, Auto Scaling groups, launch templates, Fargate profiles and add-ons into our forms.

mod addons;
mod fargate;
pub mod node_groups;
pub mod scaling_groups;
pub mod templates;

fn text(value: Option<&str>) -> String {
    value.unwrap_or_default().to_owned()
}

/// One of the health issues that EKS reports.
fn issue(code: Option<&str>, message: Option<&str>, resources: &[String]) -> String {
    let about = if resources.is_empty() { String::new() } else { format!(" ({})", resources.join(", ")) };
    format!("{}: {}{about}", code.unwrap_or("Unknown"), message.unwrap_or_default())
}
