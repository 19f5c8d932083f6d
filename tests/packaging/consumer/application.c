float SumOfWindow(void);

int main(void) { return SumOfWindow() == 30 ? 0 : 1; }
