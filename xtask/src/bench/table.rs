//! Times side by side, and how many times faster anyhip is than its fastest peer.

use super::Contender;

pub struct Table {
    /// Each column's name, and whether it is a peer's.
    columns: Vec<(String, bool)>,
    /// Each case's name, and the time of each contender that has one.
    rows: Vec<(String, Vec<Option<f64>>)>,
}

pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let logarithms: Vec<_> = values.into_iter().map(f64::ln).collect();
    (!logarithms.is_empty()).then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp())
}

pub fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

impl Table {
    /// Prints the heading. Each row is printed as it comes.
    pub fn new<'a>(title: &str, contenders: impl IntoIterator<Item = &'a Contender>) -> Self {
        let columns = contenders.into_iter().map(|it| (it.name.clone(), it.is_peer)).collect();
        let table = Self { columns, rows: Vec::new() };
        print!("\n{title:30}");
        table.columns.iter().for_each(|(name, _)| print!(" {name:>10}"));
        table.compared().for_each(|ours| print!(" {:>14}", format!("{} speed", table.columns[ours].0)));
        println!();
        table
    }

    pub fn add(&mut self, name: &str, times: Vec<Option<f64>>) {
        print!("{name:30}");
        times.iter().for_each(|time| print!(" {:>10}", time.map_or("-".into(), |time| format!("{time:.3}"))));
        for ours in self.compared() {
            print!(" {:>14}", self.speed(&times, ours).map_or("-".into(), |speed| format!("{speed:.2}x")));
        }
        println!();
        self.rows.push((name.into(), times));
    }

    fn side(&self, peers: bool) -> impl Iterator<Item = usize> {
        (0..self.columns.len()).filter(move |&column| self.columns[column].1 == peers)
    }

    /// anyhip's columns, if there is a peer.
    fn compared(&self) -> impl Iterator<Item = usize> {
        self.side(false).filter(|_| self.side(true).next().is_some())
    }

    fn speed(&self, times: &[Option<f64>], ours: usize) -> Option<f64> {
        Some(self.side(true).filter_map(|peer| times[peer]).min_by(f64::total_cmp)? / times[ours]?)
    }

    /// A column's speed over the fastest peer, in each case that has both.
    pub fn speeds(&self, ours: usize) -> Vec<(&str, f64)> {
        self.rows.iter().filter_map(|(name, times)| Some((name.as_str(), self.speed(times, ours)?))).collect()
    }

    fn mean_speed_over(&self, ours: usize, other: usize) -> Option<f64> {
        geometric_mean(self.rows.iter().filter_map(|(_, times)| Some(times[other]? / times[ours]?)))
    }

    pub fn summarise(&self) {
        for ours in self.side(false) {
            let (speeds, mut figures) = (self.speeds(ours), Vec::new());
            let least = speeds.iter().min_by(|a, b| a.1.total_cmp(&b.1));
            if let Some((mean, (name, least))) = geometric_mean(speeds.iter().map(|it| it.1)).zip(least) {
                figures
                    .push(format!("{mean:.2}x the fastest peer in {} cases (least {least:.2}x, {name})", speeds.len()));
            }
            let peers = self.side(true).filter(|_| self.side(true).count() > 1);
            for other in peers.chain(self.side(false).take(1).filter(|&first| first != ours)) {
                let mean = self.mean_speed_over(ours, other);
                figures.extend(mean.map(|mean| format!("{mean:.2}x {}", self.columns[other].0)));
            }
            if !figures.is_empty() {
                println!("Geometric means for {}: {}", self.columns[ours].0, figures.join(", "));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_case_is_set_against_its_own_fastest_peer() {
        let columns = [("ours", false), ("a", true), ("b", true)].map(|(name, is_peer)| (name.into(), is_peer));
        let mut table = Table { columns: columns.into(), rows: Vec::new() };
        table.add("first", vec![Some(1.0), Some(8.0), Some(9.0)]);
        table.add("second", vec![Some(2.0), Some(4.0), Some(1.0)]);
        table.add("alone", vec![Some(2.0), None, None]);
        table.add("failed", vec![None, Some(1.0), None]);
        assert_eq!(table.speeds(0), [("first", 8.0), ("second", 0.5)]);
        assert!((table.mean_speed_over(0, 1).unwrap() - 4.0).abs() < 1e-12);
    }
}
