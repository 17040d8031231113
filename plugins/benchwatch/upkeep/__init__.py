"""Looking after a site: before its first night, and after runs that died."""
