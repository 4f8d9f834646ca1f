//! Random numbers that depend only on what they are drawn for.

/// The SplitMix64 step.
pub fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

pub fn hash(seed: u64, parts: impl IntoIterator<Item = usize>) -> u64 {
    parts.into_iter().fold(mix(seed), |hash, part| mix(hash ^ part as u64))
}

/// From 0 up to 1.
pub fn uniform(hash: u64) -> f64 {
    (hash >> 11) as f64 / (1u64 << 53) as f64
}
