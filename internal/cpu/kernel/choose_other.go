package kernel

func vectorChoices() []choice { return nil }
