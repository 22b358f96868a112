//! Trino's group file: lines of `group:user1,user2`.

use std::collections::HashMap;

pub(crate) struct Groups(HashMap<String, Vec<String>>);

impl Groups {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut by_user = HashMap::<_, Vec<_>>::new();
        for (number, entry) in crate::entries(text) {
            let (group, users) =
                entry.ok_or_else(|| format!("line {number} is not group:user1,user2"))?;
            for user in users.split(',').map(str::trim) {
                let groups = by_user.entry(user.to_owned()).or_default();
                groups.push(group.to_owned());
            }
        }
        Ok(Self(by_user))
    }

    pub fn of(&self, user: &str) -> Vec<String> {
        self.0.get(user).cloned().unwrap_or_default()
    }
}
