"""Reading data: from files of any format to an `ImageSet`, its splits and its batch order."""
