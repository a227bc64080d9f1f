#[macro_export]
macro_rules! tune {
    ($name:literal, $default:expr) => {{
        static VALUE: std::sync::LazyLock<Option<f64>> =
            std::sync::LazyLock::new(|| std::env::var(concat!("T_", $name)).ok().map(|text| text.parse().unwrap()));
        VALUE.unwrap_or($default)
    }};
}
