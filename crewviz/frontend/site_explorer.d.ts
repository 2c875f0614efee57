// What site_explorer.js uses from the files that are joined before it.

declare const Explorer: new (
  root: Element | null,
  plotly: unknown,
  host: object,
) => {
  load(page: unknown): void;
  setLens(lens: string): void;
  setFollow(text: string, typed: boolean): Promise<void>;
  goTo(position: number): void;
  togglePlay(): void;
};
