//! Numbers that arrive as text, as when a CSV file marks its missing values with "NA".

/// The number that `text` spells, or NaN. It may be padded, or be written as "<0.5", "$1,200", "12%" or "3,7".
pub fn parse(text: &str) -> f64 {
    let bare = text.trim_start_matches([' ', '<', '>', '=', '$', '€', '£']).trim_end_matches([' ', '%']);
    let Some((_, last)) = bare.rsplit_once(',') else { return bare.parse().unwrap_or(f64::NAN) };
    let is_thousands = last.contains('.') || (last.len() == 3 && !bare.trim_start_matches('-').starts_with('0'));
    let plain = if is_thousands { bare.replace(',', "") } else { bare.replace('.', "").replace(',', ".") };
    plain.parse().unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_read_as_people_write_them() {
        let texts = ["-1.5e2", " 007 ", "<0.5", "$1,200.50", "1,200", "12%", "3,7", "0,125", "1.200,5"];
        assert_eq!(texts.map(parse), [-150.0, 7.0, 0.5, 1200.5, 1200.0, 12.0, 3.7, 0.125, 1200.5]);
        assert!(["NA", "", ".", "E11.9", "a,b"].map(parse).iter().all(|value| value.is_nan()));
    }
}
