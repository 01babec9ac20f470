//! Vector clocks with an entry for each wave of a launch. They are trees that share what they have in common, so a
//! chain of workgroups that each learn a little more than the last costs a few nodes for each.

use std::{array, sync::Arc};

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;
/// Joining clocks that differ in more nodes than this gives [`Clock::Everything`].
const MOST_DIFFERENCES: u32 = 1024;

#[derive(Clone, Default)]
pub enum Clock {
    #[default]
    Nothing,
    Leaf(Arc<[u32; WIDTH]>),
    Branch(Arc<[Clock; WIDTH]>),
    /// What is too much to keep. It hides races, and invents none.
    Everything,
}

/// An entry, among the same number of them in all clocks that meet.
#[derive(Clone, Copy)]
pub struct Key {
    number: u64,
    height: u32,
}

impl Key {
    pub fn new(number: u64, count: u64) -> Self {
        Self { number, height: count.ilog2() / BITS }
    }

    fn digit(self) -> usize {
        (self.number >> (BITS * self.height)) as usize % WIDTH
    }

    fn below(self) -> Self {
        Self { height: self.height - 1, ..self }
    }
}

impl Clock {
    pub fn get(&self, key: Key) -> u32 {
        match self {
            Self::Nothing => 0,
            Self::Leaf(times) => times[key.digit()],
            Self::Branch(children) => children[key.digit()].get(key.below()),
            Self::Everything => u32::MAX,
        }
    }

    pub fn raise(&mut self, key: Key, time: u32) {
        if self.get(key) < time {
            self.set(key, time);
        }
    }

    fn set(&mut self, key: Key, time: u32) {
        if matches!(self, Self::Nothing) {
            *self = if key.height == 0 { Self::Leaf(Arc::default()) } else { Self::Branch(Arc::default()) };
        }
        match self {
            Self::Leaf(times) => Arc::make_mut(times)[key.digit()] = time,
            Self::Branch(children) => Arc::make_mut(children)[key.digit()].set(key.below(), time),
            Self::Nothing | Self::Everything => {}
        }
    }

    /// Whether they are one tree. Equal clocks need not be.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Leaf(one), Self::Leaf(other)) => Arc::ptr_eq(one, other),
            (Self::Branch(one), Self::Branch(other)) => Arc::ptr_eq(one, other),
            _ => matches!((self, other), (Self::Nothing, Self::Nothing) | (Self::Everything, Self::Everything)),
        }
    }

    pub fn join(&mut self, other: &Self) {
        let mut differences = 0;
        let joined = self.joined(other, &mut differences);
        *self = if differences > MOST_DIFFERENCES { Self::Everything } else { joined };
    }

    /// Where one side has all that the other has, it gives that side's own nodes, and `other`'s if they are equal.
    fn joined(&self, other: &Self, differences: &mut u32) -> Self {
        match (self, other) {
            _ if self.is(other) || *differences > MOST_DIFFERENCES => other.clone(),
            (Self::Leaf(ours), Self::Leaf(theirs)) => match array::from_fn(|index| ours[index].max(theirs[index])) {
                times if times == **theirs => other.clone(),
                times if times == **ours => self.clone(),
                times => Self::Leaf(Arc::new(times)),
            },
            (Self::Branch(ours), Self::Branch(theirs)) => {
                *differences += 1;
                let children: [_; WIDTH] = array::from_fn(|index| ours[index].joined(&theirs[index], differences));
                let are = |side: &[Self; WIDTH]| children.iter().zip(side).all(|(child, old)| child.is(old));
                match () {
                    () if are(theirs) => other.clone(),
                    () if are(ours) => self.clone(),
                    () => Self::Branch(Arc::new(children)),
                }
            }
            (Self::Nothing, _) | (_, Self::Everything) => other.clone(),
            _ => self.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_agree_with_plain_vectors() {
        const COUNT: usize = 600;
        let (mut random, key) = (fastrand::Rng::with_seed(1), |number: usize| Key::new(number as u64, COUNT as u64));
        let mut clocks = vec![(Clock::Nothing, [0; COUNT]); 6];
        for _ in 0..3000 {
            let (other, other_plain) = clocks[random.usize(..6)].clone();
            let ((clock, plain), number, time) =
                (&mut clocks[random.usize(..6)], random.usize(..COUNT), random.u32(..99));
            if random.u8(..4) == 0 {
                clock.join(&other);
                *plain = array::from_fn(|number| plain[number].max(other_plain[number]));
            }
            clock.raise(key(number), time);
            plain[number] = plain[number].max(time);
            assert!((0..COUNT).all(|number| clock.get(key(number)) == plain[number]));
        }
    }
}
