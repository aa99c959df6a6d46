//! Matches each input to the average of the others, which has less noise than any one of them.

use foldhash::HashMap;
use homolog_kernels::blocks;

use super::{ManyMatching, compact};
use crate::align::MatchOptions;
use crate::graph::Values;
use crate::matching::NONE;
use crate::{Attribute, Control, Matching, Objective, Report, Result, Status, statistics};

/// The mean confidence of an input that is surely in place.
const SURE: f64 = 0.7;
/// That of one which another match would not move.
const SETTLED: f64 = 0.98;
const RETRIES: usize = 6;
const MOST_PASSES: usize = 3;
const MOST_ATTEMPTS: usize = 3;

/// Inputs, each with the place of each of its items in the average, or `NONE`.
pub(super) type Placed<'a, T> = [(&'a T, Vec<u32>)];

pub(super) trait Input: Sync + Sized {
    fn size(&self) -> usize;
    fn average(inputs: &Placed<Self>, size: usize) -> Result<Self>;
    /// With `often`, this is one of many matches that will check each other.
    fn matched(
        &self,
        other: &Self,
        options: &MatchOptions,
        often: bool,
        control: &Control,
    ) -> Result<Matching>;
}

/// For `size` items: the mean of each numeric attribute and the commonest category, over those that go there.
pub(super) fn average_attributes<'a>(
    inputs: impl Iterator<Item = (&'a [Attribute], &'a [u32])> + Clone,
    size: usize,
) -> Vec<Attribute> {
    let average = |Attribute { name, values }: &Attribute| {
        let own = inputs.clone().filter_map(|(all, places)| {
            Some((&all.iter().find(|own| own.name == *name)?.values, places))
        });
        let (width, mut counts) =
            (if let Values::Numeric { width, .. } = values { *width } else { 0 }, vec![0.0; size]);
        let (mut means, mut labels) =
            (vec![0.0; size * width], vec![Vec::new(); if width == 0 { size } else { 0 }]);
        for (values, places) in own {
            for [item, place] in crate::matching::pairs_of(places) {
                counts[place] += 1.0;
                match values {
                    Values::Numeric { width: own, values } if *own == width => {
                        let means = means[place * width..][..width].iter_mut();
                        means
                            .zip(&values[item * width..])
                            .for_each(|(mean, value)| *mean += (value - *mean) / counts[place]);
                    }
                    Values::Categorical { codes, categories } if width == 0 => {
                        labels[place].push(categories[codes[item] as usize].as_str())
                    }
                    _ => {}
                }
            }
        }
        let commonest = |mut labels: Vec<&'a str>| {
            labels.sort_unstable();
            labels.chunk_by(|a, b| a == b).max_by_key(|run| run.len()).map_or("", |run| run[0])
        };
        if width > 0 {
            Attribute::numeric(name, width, means)
        } else {
            Attribute::categorical(name, labels.into_iter().map(commonest))
        }
    };
    inputs
        .clone()
        .map(|input| input.0)
        .find(|all| !all.is_empty())
        .unwrap_or_default()
        .iter()
        .map(average)
        .collect()
}

struct Grouping<'a, T> {
    inputs: &'a [T],
    options: MatchOptions,
    control: Control,
    /// Each placed input's groups, and their confidence.
    groups: Vec<Vec<u32>>,
    confidence: Vec<Vec<f64>>,
    /// The inputs that have groups, the latest last.
    placed: Vec<usize>,
    fresh: std::ops::RangeFrom<u32>,
    matches: usize,
    /// Some input joined the others without being sure.
    has_guessed: bool,
}

/// The average of some inputs, and the group of each of its items.
type Average<T> = (T, Vec<u32>);
/// An input, and its matching to an average whose items stand for these groups.
type Offer = (usize, Matching, Vec<u32>);

fn sureness(matching: &Matching) -> f64 {
    matching.confidence.iter().flatten().sum::<f64>()
}

impl<T: Input> Grouping<'_, T> {
    fn average(&self, members: &[usize]) -> Result<Average<T>> {
        let mut counts = HashMap::<u32, (usize, usize)>::default();
        for (age, &input) in members.iter().enumerate() {
            for &group in &self.groups[input] {
                let own = counts.entry(group).or_default();
                *own = (own.0 + 1, age);
            }
        }
        // Every input may bring outliers of its own, which must not drown the rest.
        let most = 3 * members.iter().map(|&input| self.groups[input].len()).max().unwrap_or(0) / 2;
        let mut kept: Vec<u32> = counts.keys().copied().collect();
        kept.sort_unstable_by_key(|group| (std::cmp::Reverse(counts[group]), *group));
        kept.truncate(
            most.max(kept.partition_point(|group| counts[group].0 > 1.max(members.len() / 8))),
        );
        let places: HashMap<u32, u32> = kept.iter().copied().zip(0..).collect();
        let placed = |&input: &usize| {
            (
                &self.inputs[input],
                self.groups[input]
                    .iter()
                    .map(|group| places.get(group).copied().unwrap_or(NONE))
                    .collect(),
            )
        };
        Ok((T::average(&members.iter().map(placed).collect::<Vec<_>>(), kept.len())?, kept))
    }

    /// Matches each input to an average.
    fn offers(&mut self, tasks: Vec<(usize, &Average<T>)>) -> Result<Vec<Offer>> {
        self.matches += tasks.len();
        let share = 2.0 / (self.inputs.len() + 2) as f64;
        let offer = |(input, (average, groups)): (usize, &Average<T>)| {
            let control = self.control.portion(share).quiet();
            let options = MatchOptions {
                seed: self.options.seed.rotate_left(32) ^ (self.matches << 16 | input) as u64,
                ..self.options
            };
            let found =
                self.inputs[input].matched(average, &options, self.inputs.len() > 2, &control);
            Ok((
                input,
                found.map_err(|error| error.within(|place| format!("input {input}, {place}")))?,
                groups.clone(),
            ))
        };
        blocks::map(tasks, offer).into_iter().collect()
    }

    /// Gives an input its groups, and counts the sure pairs that are new.
    fn place(&mut self, (input, matching, groups): Offer) -> usize {
        let size = self.inputs[input].size();
        let before =
            std::mem::replace(&mut self.groups[input], self.fresh.by_ref().take(size).collect());
        self.confidence[input] = vec![0.0; size];
        for (&[i, a], &confidence) in
            matching.pairs.iter().zip(matching.confidence.iter().flatten())
        {
            (self.groups[input][i], self.confidence[input][i]) = (groups[a], confidence);
        }
        self.placed.retain(|&other| other != input);
        self.placed.push(input);
        (0..before.len())
            .filter(|&i| before[i] != self.groups[input][i] && self.confidence[input][i] > 0.55)
            .count()
    }

    fn is_sure(&self, (input, matching, _): &Offer) -> bool {
        sureness(matching) >= SURE * self.inputs[*input].size() as f64
    }

    /// Starts from two inputs that match well, and adds the surest first. Each `attempt` tries other pairs.
    fn build(&mut self, attempt: usize) -> Result<()> {
        let k = self.inputs.len();
        for input in 0..k {
            self.groups.push(self.fresh.by_ref().take(self.inputs[input].size()).collect());
            self.confidence.push(vec![0.0; self.inputs[input].size()]);
        }
        let mut offers = Vec::new();
        let partner = |input: usize| (input + 1 + attempt % (k - 1)) % k;
        let order: Vec<_> = (0..k)
            .map(|input| (input + attempt * k.div_ceil(MOST_ATTEMPTS)) % k)
            .take(if k > 2 { k } else { 1 })
            .collect();
        for wave in order.chunks(2).take(12) {
            let others = wave.iter().map(|&input| self.average(&[partner(input)]));
            let others = others.collect::<Result<Vec<_>>>()?;
            offers.extend(self.offers(wave.iter().copied().zip(&others).collect())?);
            if offers.iter().any(|offer| self.is_sure(offer)) || self.control.spent() > 0.2 {
                break;
            }
        }
        let Some(first) =
            offers.into_iter().max_by(|a, b| sureness(&a.1).total_cmp(&sureness(&b.1)))
        else {
            return Ok(());
        };
        let other = partner(first.0);
        self.placed.push(other);
        self.has_guessed = k > 2 && !self.is_sure(&first);
        for (&[_, a], &confidence) in first.1.pairs.iter().zip(first.1.confidence.iter().flatten())
        {
            // Its groups are still consecutive.
            let item = first.2[a] - self.groups[other][0];
            self.confidence[other][item as usize] = confidence;
        }
        self.place(first);
        while self.placed.len() < k {
            let (members, waiting) =
                (self.placed.len(), (0..k).filter(|input| !self.placed.contains(input)));
            let mut offers =
                self.offers_by_the_rest(&waiting.take(3 * members).collect::<Vec<_>>())?;
            offers.sort_by(|a, b| sureness(&b.1).total_cmp(&sureness(&a.1)));
            let least = if self.control.spent() > 0.5 { k } else { members.div_ceil(2) };
            for (rank, offer) in offers.into_iter().enumerate() {
                if rank < least || self.is_sure(&offer) {
                    self.has_guessed |= !self.is_sure(&offer);
                    self.place(offer);
                }
            }
            self.control.report("grouping", self.placed.len(), k);
        }
        Ok(())
    }

    /// The `inputs` share one average, so that the work grows only linearly with their number.
    fn offers_by_the_rest(&mut self, inputs: &[usize]) -> Result<Vec<Offer>> {
        let rest = self.placed.iter().copied().filter(|other| !inputs.contains(other));
        let average = self.average(&rest.collect::<Vec<_>>())?;
        self.offers(inputs.iter().map(|&input| (input, &average)).collect())
    }

    fn mean_confidence(&self, input: usize) -> f64 {
        statistics::mean(self.confidence[input].iter().copied())
    }

    /// Places an input anew, unless the search was cut short or has lost a sure answer.
    fn replace(&mut self, offer: Offer) -> usize {
        let is_lost = self.mean_confidence(offer.0) > SURE
            && sureness(&offer.1) < 0.1 * self.inputs[offer.0].size() as f64;
        if is_lost || offer.1.report.status == Status::TimeLimit { 0 } else { self.place(offer) }
    }

    /// Matches each input again to the others, until no sure pair changes.
    fn refine(&mut self) -> Result<()> {
        let k = self.inputs.len();
        for _ in 0..if k > 2 { MOST_PASSES } else { 0 } {
            let (mut changes, mut order) = (0, self.placed.clone());
            order.retain(|&input| self.has_guessed || self.mean_confidence(input) < SETTLED);
            for (done, wave) in order.chunks(if k < 8 { 1 } else { k / 8 * 2 }).enumerate() {
                // A match that the deadline cuts short would be worse than the one it replaces.
                if self.control.spent() > 0.8 {
                    return Ok(());
                }
                let offers = self.offers_by_the_rest(wave)?;
                changes += offers.into_iter().map(|offer| self.replace(offer)).sum::<usize>();
                self.control.report("refining", done * wave.len(), k);
            }
            if changes as f64
                <= 0.01
                    * statistics::mean(self.inputs.iter().map(|input| (k * input.size()) as f64))
            {
                break;
            }
        }
        // A few lost inputs among many sure ones have only had bad luck.
        for _ in 0..RETRIES {
            let lost: Vec<usize> = (0..k)
                .filter(|&input| self.mean_confidence(input) < 0.2 && self.inputs[input].size() > 0)
                .collect();
            if lost.is_empty() || 4 * lost.len() > k || self.control.spent() > 0.8 {
                break;
            }
            self.offers_by_the_rest(&lost)?.into_iter().for_each(|offer| _ = self.replace(offer));
        }
        Ok(())
    }
}

/// For each item, the share of the others in its group that are with it in the `other` grouping too.
fn agreement(groups: &[Vec<u32>], other: &[Vec<u32>]) -> Vec<f64> {
    let (mut counts, items) =
        (HashMap::<_, f64>::default(), || groups.iter().flatten().zip(other.iter().flatten()));
    items()
        .flat_map(|(&own, &other)| [[own, other], [own, NONE]])
        .for_each(|key| *counts.entry(key).or_default() += 1.0);
    items()
        .map(|(&own, &other)| (counts[&[own, other]] - 1.0) / (counts[&[own, NONE]] - 1.0).max(1.0))
        .collect()
}

/// Its objective is the sum of the items' confidences.
pub(super) fn solve<T: Input>(
    inputs: &[T],
    options: &MatchOptions,
    control: &Control,
) -> Result<ManyMatching> {
    crate::error::require(inputs.len() > 1, "the number of inputs", inputs.len(), "two or more")?;
    let (control, options) =
        (&control.limited(options.time_limit)?, MatchOptions { time_limit: None, ..*options });
    // Inputs that were guessed into place fit their own average, right or wrong. Only another attempt can tell.
    let (mut attempts, mut matches, mut is_cut) = (Vec::<Grouping<T>>::new(), 0, false);
    let (mut best, mut shares) = (0, Vec::new());
    for attempt in 0..MOST_ATTEMPTS {
        let ((groups, confidence, placed), control) =
            (Default::default(), control.portion(if attempt == 0 { 0.6 } else { 1.0 }));
        let mut grouping = Grouping {
            inputs,
            options,
            control,
            groups,
            confidence,
            placed,
            fresh: 0..,
            matches,
            has_guessed: false,
        };
        grouping.build(attempt)?;
        grouping.refine()?;
        (matches, is_cut) = (grouping.matches, grouping.control.spent() > 0.8);
        attempts.push(grouping);
        let total = |k: usize| attempts[k].confidence.iter().flatten().sum::<f64>();
        best = if total(attempt) > total(best) { attempt } else { best };
        let others = attempts.iter().enumerate().filter(|other| other.0 != best);
        let mean = |shares: &Vec<f64>| statistics::mean(shares.iter().copied());
        let agreements = others.map(|other| agreement(&attempts[best].groups, &other.1.groups));
        shares = agreements.max_by(|a, b| mean(a).total_cmp(&mean(b))).unwrap_or_default();
        if !attempts[best].has_guessed || mean(&shares) > 0.8 || is_cut {
            break;
        }
    }
    let Grouping { mut groups, mut confidence, has_guessed, .. } = attempts.swap_remove(best);
    let limits = shares.into_iter().chain(std::iter::repeat(0.5)).take(if has_guessed {
        usize::MAX
    } else {
        0
    });
    confidence.iter_mut().flatten().zip(limits).for_each(|(own, limit)| *own = own.min(limit));
    compact(&mut groups);
    let status = if is_cut { Status::TimeLimit } else { Status::Converged };
    let objective = Objective::Real(confidence.iter().flatten().fold(0.0, |sum, own| sum + own));
    Ok(ManyMatching {
        groups,
        confidence: Some(confidence),
        report: Report { objective, status, iterations: matches, method: options.method.name() },
    })
}
