package fdlimit

func readLimit() int { return maxLimit }
