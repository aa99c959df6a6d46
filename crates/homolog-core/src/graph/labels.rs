//! A graph's attributes as one label and one row of numbers for each node or arc.

use super::{Attribute, Graph, Values};

/// The categories of each item, joined in the order of their names.
fn labels(attributes: &[Attribute], count: usize) -> Vec<String> {
    let mut sorted: Vec<_> = attributes.iter().collect();
    sorted.sort_by_key(|attribute| &attribute.name);
    let label = |item: usize| {
        let own = sorted.iter().filter_map(|attribute| match &attribute.values {
            Values::Categorical { codes, categories } => {
                Some(categories[codes[item] as usize].as_str())
            }
            Values::Numeric { .. } => None,
        });
        own.collect::<Vec<_>>().join("|")
    };
    (0..count).map(label).collect()
}

/// The width, and the rows of the numeric attributes side by side.
fn features(attributes: &[Attribute], count: usize) -> (usize, Vec<f64>) {
    let columns = attributes.iter().filter_map(|attribute| match &attribute.values {
        Values::Numeric { width, values } => Some((*width, values)),
        Values::Categorical { .. } => None,
    });
    let mut rows = Vec::new();
    (0..count).for_each(|item| {
        columns.clone().for_each(|(width, values)| rows.extend(&values[item * width..][..width]))
    });
    (columns.map(|column| column.0).sum(), rows)
}

fn identities(
    attributes: &[Attribute],
    count: usize,
    weight: impl Fn(usize) -> f64,
) -> Vec<String> {
    let (mut texts, (width, rows)) = (labels(attributes, count), features(attributes, count));
    for (item, text) in texts.iter_mut().enumerate() {
        for value in rows[item * width..][..width]
            .iter()
            .chain(Some(&weight(item)).filter(|weight| **weight != 1.0))
        {
            // Adding zero turns −0 into 0.
            *text += &format!("{}{}", if text.is_empty() { "" } else { "|" }, value + 0.0);
        }
    }
    texts
}

impl Graph {
    /// Empty where there are no categories.
    pub fn node_labels(&self) -> Vec<String> {
        labels(&self.node_attributes, self.node_count())
    }

    pub fn arc_labels(&self) -> Vec<String> {
        labels(&self.arc_attributes, self.arc_count())
    }

    /// The width, and a row for each node.
    pub fn node_features(&self) -> (usize, Vec<f64>) {
        features(&self.node_attributes, self.node_count())
    }

    pub fn arc_features(&self) -> (usize, Vec<f64>) {
        features(&self.arc_attributes, self.arc_count())
    }

    /// Texts that are equal where all the attributes are.
    pub(crate) fn node_identities(&self) -> Vec<String> {
        identities(&self.node_attributes, self.node_count(), |_| 1.0)
    }

    /// The same, with the weights.
    pub(crate) fn arc_identities(&self) -> Vec<String> {
        identities(&self.arc_attributes, self.arc_count(), |arc| self.weight(arc))
    }
}
