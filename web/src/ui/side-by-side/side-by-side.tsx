export const SideBySide = () => <h1>SideBySide</h1>;
