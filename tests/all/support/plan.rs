//! A plan, as `plan --format json` prints it.

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Plan {
    pub json: Value,
}

impl Plan {
    pub fn id(&self) -> &str {
        self.json["id"].as_str().expect("a plan has an id")
    }

    pub fn changes(&self) -> &[Value] {
        self.json["changes"].as_array().expect("a plan has changes")
    }

    /// Each change's address and action, sorted.
    pub fn actions(&self) -> Vec<(&str, &str)> {
        let mut actions: Vec<_> = self
            .changes()
            .iter()
            .map(|change| (change["address"].as_str().unwrap(), change["action"].as_str().unwrap()))
            .collect();
        actions.sort_unstable();
        actions
    }

    #[track_caller]
    pub fn change(&self, address: &str) -> &Value {
        let Some(change) = self.changes().iter().find(|change| change["address"] == address) else {
            panic!("no change to {address} among {:#?}", self.actions());
        };
        change
    }

    /// The paths of the fields that change at `address`.
    #[track_caller]
    pub fn fields(&self, address: &str) -> Vec<&str> {
        let fields = self.change(address)["fields"].as_array();
        fields.into_iter().flatten().map(|field| field["path"].as_str().unwrap()).collect()
    }

    /// The plan holds exactly these addresses and actions, in any order.
    #[track_caller]
    pub fn assert_actions(&self, expected: &[(&str, &str)]) -> &Self {
        let mut expected = expected.to_vec();
        expected.sort_unstable();
        assert_eq!(self.actions(), expected, "{:#}", self.json);
        self
    }

    /// The plan holds this address and action, among others.
    #[track_caller]
    pub fn assert_has(&self, address: &str, action: &str) -> &Self {
        assert_eq!(self.change(address)["action"], action, "{:#}", self.change(address));
        self
    }
}
