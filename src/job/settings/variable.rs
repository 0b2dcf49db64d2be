//! One environment variable of a job.

/// A variable, and why it is set.
pub struct Variable {
    pub name: &'static str,
    pub value: Value,
    pub why: &'static str,
}

pub enum Value {
    Shared(String),
    /// One value for each of the job's nodes, in their order. The variable is not set where it is empty.
    PerNode(Vec<String>),
}

impl Variable {
    pub fn new(name: &'static str, value: impl ToString, why: &'static str) -> Self {
        Self {
            name,
            value: Value::Shared(value.to_string()),
            why,
        }
    }

    pub fn per_node(
        name: &'static str,
        values: impl IntoIterator<Item: ToString>,
        why: &'static str,
    ) -> Self {
        Self {
            name,
            value: Value::PerNode(values.into_iter().map(|value| value.to_string()).collect()),
            why,
        }
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.value, Value::Shared(_))
    }

    pub fn per_node_values(&self) -> Option<&[String]> {
        match &self.value {
            Value::Shared(_) => None,
            Value::PerNode(values) => Some(values),
        }
    }

    /// The value, if every node has the same.
    pub fn common_value(&self) -> Option<&str> {
        match &self.value {
            Value::Shared(value) => Some(value),
            Value::PerNode(values) => {
                let first = &values[0];
                if values.iter().any(|value| value != first) {
                    return None;
                }
                Some(first)
            }
        }
    }
}

/// The names and values for the job's node at this position.
pub fn of_node(
    variables: &[Variable],
    position: usize,
) -> impl Iterator<Item = (&'static str, &str)> {
    let all = variables.iter().map(move |variable| match &variable.value {
        Value::Shared(value) => (variable.name, value.as_str()),
        Value::PerNode(values) => (variable.name, values[position].as_str()),
    });
    all.filter(|(_, value)| !value.is_empty())
}
