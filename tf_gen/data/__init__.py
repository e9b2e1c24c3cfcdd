"""The one input path: files, then an ImageSet, then the batch order, then queue runners."""
