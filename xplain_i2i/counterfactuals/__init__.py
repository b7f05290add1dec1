"""What both backends' searches share: reach the wanted odds, check that the flip is robust, and keep the edit small."""
