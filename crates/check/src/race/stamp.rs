//! One access to one word, in 64 bits: from the top, the workgroup, its time, the work-item, the site, flags, and a bit
//! for each byte. Zero is no access.

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp(pub u64);

const BYTES: u64 = 0xf;
const SITE: u32 = 7;
const ITEM_BITS: u32 = 10;
const MOST_TIME_BITS: u32 = 31;

impl Stamp {
    /// The word has other stamps, which have been spilled.
    pub const MORE: u64 = 1 << 4;
    /// Several waves stored the same value, so a load gets it whichever it follows.
    pub const AGREED: u64 = 1 << 5;
    /// A plain store that is taken for an atomic one: it follows a fence, or another wave was listening for it.
    pub const SIGNAL: u64 = 1 << 6;

    pub fn is_none(self) -> bool {
        self.0 == 0
    }

    pub fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    pub fn with(self, bits: u64) -> Self {
        Self(self.0 | bits)
    }

    pub fn bytes(self) -> u64 {
        self.0 & BYTES
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 & BYTES != 0
    }

    pub fn covers(self, other: Self) -> bool {
        other.0 & !self.0 & BYTES == 0
    }
}

/// Those of one instruction's lanes.
#[derive(Clone, Copy, Default)]
pub struct Stamps {
    pub first: Stamp,
    step: u64,
}

impl Stamps {
    #[inline(always)]
    pub fn of(self, lane: usize, bytes: u64) -> Stamp {
        Stamp(self.first.0 + lane as u64 * self.step + bytes)
    }
}

/// Where a launch's stamps have their fields.
#[derive(Clone, Copy)]
pub struct Fields {
    item: u32,
    wave: u32,
    time: u32,
    group: u32,
}

impl Fields {
    /// `None` if there are too many workgroups.
    pub fn new(groups: u64, sites: usize, lanes: u32) -> Option<Self> {
        let item = SITE + sites.next_power_of_two().ilog2();
        let time = item + ITEM_BITS;
        // Workgroups count from 1, and the one after the last must have a number too.
        let room = (groups.saturating_add(1).leading_zeros()).checked_sub(time).filter(|&bits| bits > 0)?;
        Some(Self { item, wave: item + lanes.ilog2(), time, group: time + room.min(MOST_TIME_BITS) })
    }

    pub fn last_time(self) -> u32 {
        (1 << (self.group - self.time)) - 1
    }

    /// No stamp of the workgroup from that time on is lower.
    pub fn moment(self, group: u64, time: u32) -> Stamp {
        Stamp((group + 1) << self.group | u64::from(time) << self.time)
    }

    pub fn stamps(self, moment: Stamp, first_item: u32, site: u32) -> Stamps {
        Stamps {
            first: moment.with(u64::from(first_item) << self.item | u64::from(site) << SITE),
            step: 1 << self.item,
        }
    }

    fn between(stamp: Stamp, first: u32, end: u32) -> u32 {
        (stamp.0 >> first & ((1 << (end - first)) - 1)) as u32
    }

    pub fn group(self, stamp: Stamp) -> u64 {
        (stamp.0 >> self.group) - 1
    }

    pub fn time(self, stamp: Stamp) -> u32 {
        Self::between(stamp, self.time, self.group)
    }

    pub fn wave(self, stamp: Stamp) -> u32 {
        Self::between(stamp, self.wave, self.time)
    }

    pub fn item(self, stamp: Stamp) -> u32 {
        Self::between(stamp, self.item, self.time)
    }

    pub fn site(self, stamp: Stamp) -> u32 {
        Self::between(stamp, SITE, self.item)
    }

    /// Whether they are of one wave at one time and one site.
    #[inline(always)]
    pub fn alike(self, one: Stamp, other: Stamp) -> bool {
        self.together(one, other) && self.site(one) == self.site(other)
    }

    /// Whether they are of one wave at one time.
    pub fn together(self, one: Stamp, other: Stamp) -> bool {
        (one.0 ^ other.0) >> self.wave == 0
    }
}
