pub(crate) fn read(_: &std::path::Path) -> Result<crate::types::Labels, String> {
    Err(String::new())
}
